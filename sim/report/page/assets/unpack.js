// Returns the report's JSON text. A large report is embedded as a string of base64-encoded zlib data.

export async function readReportText() {
  const text = document.getElementById("report").textContent;
  if (!text.startsWith("\"")) return text;
  const binary = atob(JSON.parse(text));
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  return new Response(new Response(packed).body.pipeThrough(new window.DecompressionStream("deflate"))).text();
}
