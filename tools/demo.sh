#!/usr/bin/env bash
# Writes a directory of pages with an index, for any static host: demo.sh TPUSIM DIRECTORY
set -euo pipefail

tpusim=$1
directory=$2
mkdir -p "$directory"

print_heading() {
    printf '<h2>%s</h2>\n' "$1"
}

# write_page NAME TITLE DESCRIPTION ARGUMENTS...
write_page() {
    local name=$1 title=$2 hint=$3
    shift 3
    "$tpusim" "$@" --html "$directory/$name.html" >/dev/null
    printf '<article><a href="%s.html">%s</a><p>%s</p><code>tpusim %s</code></article>\n' \
        "$name" "$title" "$hint" "$*"
}

write_pages() {
    print_heading 'Inside a chip'
    write_page array 'The systolic array' 'Sixteen PEs multiply two matrices, cycle by cycle, in three dataflows.' \
        systolic --array 4x4 --gemm 4x4x4
    write_page matmul-small 'A matmul that waits for memory' 'Eight rows cannot amortize loading the weights from HBM.' \
        gemm 8x8192x16384 --on v6e-1
    write_page matmul-large 'A matmul that keeps the MXUs busy' 'The next tile arrives while this one is multiplied.' \
        gemm 8192x8192x16384 --on v6e-1

    print_heading 'Between chips'
    write_page ring 'An all-reduce on a ring' 'Chunks go round until every chip has the whole sum.' \
        collective all-reduce --bytes 64MiB --on v5p:ring:4 --algorithm ring
    write_page torus 'Two algorithms on a torus' 'One ring leaves most links idle. The other algorithm uses them all.' \
        collective all-reduce --bytes 64MiB --on v5e:4x4:torus --algorithm ring,multi-color
    write_page detour 'A dead link' 'Its traffic goes round, and every chip waits for it.' \
        collective all-reduce --bytes 64MiB --on v5e:4x4:torus --dead-link 1,1:x
    write_page algorithms 'Five algorithms at every size' 'Small buffers are latency-bound, and large ones bandwidth-bound.' \
        collective all-reduce --bytes 1KiB..1GiB --factor 4 --on v5p-128 --algorithm all

    print_heading 'Whole programs'
    write_page step 'A training step on 256 chips' 'Where the time and the memory of Llama 70B go.' \
        run llama3-70b --on v5p-512
    write_page generations 'Five generations' 'The same step of Llama 8B on each, with its cost.' \
        compare llama3-8b --batch 64 --on v4-128,v5e-64,v5p-128,v6e-64,tpu7x-64
    write_page sharding 'The best way to shard a model' 'Each plan, and why it loses to the fastest.' \
        plan llama3-8b --on v6e-16 --batch 32
    write_page serving 'A server under load' 'Latency against throughput, and the queue over time.' \
        serve llama3-70b --on v6e-8 --request-rate 4
}

cat >"$directory/index.html" <<'HTML'
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>How a TPU spends its time</title>
<style>
  :root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
  body { max-width: 46rem; margin: 0 auto; padding: 1rem 1rem 3rem; }
  h2 { margin: 2rem 0 0; }
  article { margin-top: 0.7rem; padding: 0.7rem 1rem; border-radius: 8px; background: #8882; }
  article p { margin: 0; }
  a { font-weight: 600; }
  code { font-size: 0.75rem; opacity: 0.75; overflow-wrap: anywhere; }
</style>
<h1>How a TPU spends its time</h1>
<p>Every page is a simulation by tpusim, made by the command under its title. None needs a network.</p>
HTML
write_pages >>"$directory/index.html"
