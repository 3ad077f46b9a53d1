# The models that model_name selects, with their values in MaxText 0.2.8 (Apache-2.0) for the keys that tpusim reads.
deepseek-custom: {base_emb_dim: 1024, base_num_query_heads: 16, base_num_kv_heads: 16, base_mlp_dim: 2048,
  base_moe_mlp_dim: 512, base_num_decoder_layers: 6, first_num_dense_layers: 1, mlp_activations: [silu,linear],
  vocab_size: 129280, logits_via_embedding: false, num_experts: 16, num_experts_per_tok: 2, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 384, kv_lora_rank: 128, qk_nope_head_dim: 32,
  qk_rope_head_dim: 16, v_head_dim: 128, use_indexer: true}
deepseek2-16b: {base_emb_dim: 2048, base_num_query_heads: 16, base_num_kv_heads: 16, base_mlp_dim: 10944,
  base_moe_mlp_dim: 1408, base_num_decoder_layers: 27, first_num_dense_layers: 1, mlp_activations: [silu,linear],
  vocab_size: 102400, logits_via_embedding: false, num_experts: 64, num_experts_per_tok: 6, shared_experts: 2,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 0, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128}
deepseek2-236b: {base_emb_dim: 5120, base_num_query_heads: 128, base_num_kv_heads: 128, base_mlp_dim: 12288,
  base_moe_mlp_dim: 1536, base_num_decoder_layers: 60, first_num_dense_layers: 1, mlp_activations: [silu,linear],
  vocab_size: 102400, logits_via_embedding: false, num_experts: 160, num_experts_per_tok: 6, shared_experts: 2,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128}
deepseek3-671b-2dfsdp: {base_emb_dim: 7168, base_num_query_heads: 128, base_num_kv_heads: 128, base_mlp_dim: 18432,
  base_moe_mlp_dim: 2048, base_num_decoder_layers: 61, first_num_dense_layers: 3, mlp_activations: [silu,linear],
  vocab_size: 129280, logits_via_embedding: False, num_experts: 256, num_experts_per_tok: 8, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128}
deepseek3-671b-batchsplit: {base_emb_dim: 7168, base_num_query_heads: 128, base_num_kv_heads: 128, base_mlp_dim: 18432,
  base_moe_mlp_dim: 2048, base_num_decoder_layers: 61, first_num_dense_layers: 3, mlp_activations: [silu,linear],
  vocab_size: 129280, logits_via_embedding: false, num_experts: 256, num_experts_per_tok: 8, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128}
deepseek3-671b-lineage: {base_emb_dim: 7168, base_num_query_heads: 128, base_num_kv_heads: 128, base_mlp_dim: 18432,
  base_moe_mlp_dim: 2048, base_num_decoder_layers: 61, first_num_dense_layers: 3, mlp_activations: [silu,linear],
  vocab_size: 129280, logits_via_embedding: false, num_experts: 256, num_experts_per_tok: 8, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128, capacity_factor: 3.0, mtp_num_layers: 1}
deepseek3-671b: {base_emb_dim: 7168, base_num_query_heads: 128, base_num_kv_heads: 128, base_mlp_dim: 18432,
  base_moe_mlp_dim: 2048, base_num_decoder_layers: 61, first_num_dense_layers: 3, mlp_activations: [silu,linear],
  vocab_size: 129280, logits_via_embedding: false, num_experts: 256, num_experts_per_tok: 8, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128}
deepseek3-test: {base_emb_dim: 512, base_num_query_heads: 128, base_num_kv_heads: 128, base_mlp_dim: 18432,
  base_moe_mlp_dim: 512, base_num_decoder_layers: 61, first_num_dense_layers: 3, mlp_activations: [silu,linear],
  vocab_size: 129280, logits_via_embedding: false, num_experts: 256, num_experts_per_tok: 8, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128}
deepseek3-tiny: {base_emb_dim: 64, base_num_query_heads: 4, base_num_kv_heads: 4, base_mlp_dim: 64,
  base_moe_mlp_dim: 64, base_num_decoder_layers: 61, first_num_dense_layers: 3, mlp_activations: [silu,linear],
  vocab_size: 129280, logits_via_embedding: false, num_experts: 16, num_experts_per_tok: 8, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 32, kv_lora_rank: 16, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128}
deepseek3.2-671b: {base_emb_dim: 7168, base_num_query_heads: 128, base_num_kv_heads: 128, base_mlp_dim: 18432,
  base_moe_mlp_dim: 2048, base_num_decoder_layers: 61, first_num_dense_layers: 3, mlp_activations: [silu,linear],
  vocab_size: 129280, logits_via_embedding: false, num_experts: 256, num_experts_per_tok: 8, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128, use_indexer: true}
deepseek4-1600b: {decoder_block: deepseek4}
deepseek4-284b: {decoder_block: deepseek4}
deepseek4-tiny: {decoder_block: deepseek4}
deepseek4.1-flash-mini: {decoder_block: deepseek41}
deepseek4.1-flash: {decoder_block: deepseek41}
envy-switch-base: {decoder_block: envy}
envy-switch-large: {decoder_block: envy}
envy-switch-xxl: {decoder_block: envy}
envy-test: {decoder_block: envy}
gemma-2b: {base_emb_dim: 2048, base_num_query_heads: 8, base_num_kv_heads: 1, base_mlp_dim: 16384,
  base_num_decoder_layers: 18, head_dim: 256, mlp_activations: [gelu,linear], vocab_size: 256128, decoder_block: gemma,
  logits_via_embedding: true}
gemma-7b: {base_emb_dim: 3072, base_num_query_heads: 16, base_num_kv_heads: 16, base_mlp_dim: 24576,
  base_num_decoder_layers: 28, head_dim: 256, mlp_activations: [gelu,linear], vocab_size: 256128, decoder_block: gemma,
  logits_via_embedding: true}
gemma2-27b: {base_emb_dim: 4608, base_num_query_heads: 32, base_num_kv_heads: 16, base_mlp_dim: 36864,
  base_num_decoder_layers: 23, head_dim: 128, mlp_activations: [gelu,linear], vocab_size: 256128, decoder_block: gemma2,
  logits_via_embedding: true, sliding_window_size: 4096}
gemma2-2b: {base_emb_dim: 2304, base_num_query_heads: 8, base_num_kv_heads: 4, base_mlp_dim: 9216,
  base_num_decoder_layers: 13, head_dim: 256, mlp_activations: [gelu,linear], vocab_size: 256128, decoder_block: gemma2,
  logits_via_embedding: true, sliding_window_size: 4096}
gemma2-9b: {base_emb_dim: 3584, base_num_query_heads: 16, base_num_kv_heads: 8, base_mlp_dim: 14336,
  base_num_decoder_layers: 21, head_dim: 256, mlp_activations: [gelu,linear], vocab_size: 256128, decoder_block: gemma2,
  logits_via_embedding: true, sliding_window_size: 4096}
gemma3-12b: {base_num_decoder_layers: 48, base_emb_dim: 3840, base_num_query_heads: 16, base_num_kv_heads: 8,
  base_mlp_dim: 15360, head_dim: 256, mlp_activations: [gelu,linear], vocab_size: 262_144, decoder_block: gemma3,
  logits_via_embedding: true, sliding_window_size: 1024}
gemma3-27b: {base_num_decoder_layers: 62, base_emb_dim: 5376, base_num_query_heads: 32, base_num_kv_heads: 16,
  base_mlp_dim: 21504, head_dim: 128, mlp_activations: [gelu,linear], vocab_size: 262_144, decoder_block: gemma3,
  logits_via_embedding: true, sliding_window_size: 1024}
gemma3-4b: {base_num_decoder_layers: 34, base_emb_dim: 2560, base_num_query_heads: 8, base_num_kv_heads: 4,
  base_mlp_dim: 10240, head_dim: 256, mlp_activations: [gelu,linear], vocab_size: 262_144, decoder_block: gemma3,
  logits_via_embedding: true, sliding_window_size: 1024}
gemma4-12b: {decoder_block: gemma4}
gemma4-26b: {decoder_block: gemma4}
gemma4-31b: {decoder_block: gemma4}
gemma4-e2b: {decoder_block: gemma4_small}
gemma4-e4b: {decoder_block: gemma4_small}
glm5.1-744b: {decoder_block: glm5}
glm5.2-744b: {decoder_block: glm5}
gpt-oss-120b: {base_emb_dim: 2880, base_num_query_heads: 64, base_num_kv_heads: 8, head_dim: 64,
  sliding_window_size: 128, base_mlp_dim: 2880, base_moe_mlp_dim: 2880, mlp_activations: [sigmoid,linear],
  num_experts: 128, num_experts_per_tok: 4, base_num_decoder_layers: 36, vocab_size: 201088,
  logits_via_embedding: false, decoder_block: gpt_oss, inhomogeneous_layer_cycle_interval: 2}
gpt-oss-20b: {base_emb_dim: 2880, base_num_query_heads: 64, base_num_kv_heads: 8, head_dim: 64,
  sliding_window_size: 128, base_mlp_dim: 2880, base_moe_mlp_dim: 2880, mlp_activations: [sigmoid,linear],
  num_experts: 32, num_experts_per_tok: 4, base_num_decoder_layers: 24, vocab_size: 201088, logits_via_embedding: false,
  decoder_block: gpt_oss, inhomogeneous_layer_cycle_interval: 2}
gpt3-175b: {base_emb_dim: 12288, base_num_query_heads: 96, base_num_kv_heads: 96, base_mlp_dim: 49152,
  base_num_decoder_layers: 96, head_dim: 128, mlp_activations: [gelu], vocab_size: 50304, logits_via_embedding: true,
  opt_type: adam_pax, decoder_block: gpt3}
gpt3-22b: {base_emb_dim: 6144, base_num_query_heads: 24, base_num_kv_heads: 24, base_mlp_dim: 24576,
  base_num_decoder_layers: 48, head_dim: 256, max_target_length: 1024, mlp_activations: [gelu], vocab_size: 32768,
  logits_via_embedding: true, opt_type: adam_pax, decoder_block: gpt3}
gpt3-52k: {base_emb_dim: 16, base_num_query_heads: 2, base_num_kv_heads: 2, base_mlp_dim: 64,
  base_num_decoder_layers: 1, head_dim: 8, mlp_activations: [gelu], vocab_size: 1024, logits_via_embedding: true,
  opt_type: adam_pax, decoder_block: gpt3, attention: dot_product}
gpt3-6b: {base_emb_dim: 3072, base_num_query_heads: 12, base_num_kv_heads: 12, base_mlp_dim: 12288,
  base_num_decoder_layers: 48, head_dim: 256, max_target_length: 1024, mlp_activations: [gelu], vocab_size: 32768,
  logits_via_embedding: true, opt_type: adam_pax, decoder_block: gpt3}
hy4-preview: {decoder_block: hy4}
kimi-k2-1t: {base_emb_dim: 7168, base_num_query_heads: 64, base_num_kv_heads: 64, base_mlp_dim: 18432,
  base_moe_mlp_dim: 2048, base_num_decoder_layers: 61, first_num_dense_layers: 1, mlp_activations: [silu,linear],
  vocab_size: 163840, logits_via_embedding: false, num_experts: 384, num_experts_per_tok: 8, shared_experts: 1,
  decoder_block: deepseek, attention_type: mla, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128,
  qk_rope_head_dim: 64, v_head_dim: 128}
kimi-k3: {decoder_block: kimi_linear}
llama2-13b: {base_emb_dim: 5120, base_num_query_heads: 40, base_num_kv_heads: 40, base_mlp_dim: 13824,
  base_num_decoder_layers: 40, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 32000,
  logits_via_embedding: false, decoder_block: llama2}
llama2-70b: {base_emb_dim: 8192, base_num_query_heads: 64, base_num_kv_heads: 8, base_mlp_dim: 28672,
  base_num_decoder_layers: 80, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 32000,
  logits_via_embedding: false, decoder_block: llama2}
llama2-7b: {base_emb_dim: 4096, base_num_query_heads: 32, base_num_kv_heads: 32, base_mlp_dim: 11008,
  base_num_decoder_layers: 32, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 32000,
  logits_via_embedding: false, decoder_block: llama2}
llama3-405b: {base_emb_dim: 16384, base_num_query_heads: 128, base_num_kv_heads: 8, base_num_decoder_layers: 126,
  base_mlp_dim: 53248, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 128256, logits_via_embedding: false,
  decoder_block: llama2}
llama3-70b: {base_emb_dim: 8192, base_num_query_heads: 64, base_num_kv_heads: 8, base_num_decoder_layers: 80,
  base_mlp_dim: 28672, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 128256, logits_via_embedding: false,
  decoder_block: llama2}
llama3-8b: {base_emb_dim: 4096, base_num_query_heads: 32, base_num_kv_heads: 8, base_num_decoder_layers: 32,
  base_mlp_dim: 14336, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 128256, logits_via_embedding: false,
  decoder_block: llama2}
llama3.1-405b: {base_emb_dim: 16384, base_num_query_heads: 128, base_num_kv_heads: 8, base_num_decoder_layers: 126,
  base_mlp_dim: 53248, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 128256, logits_via_embedding: false,
  decoder_block: llama2}
llama3.1-70b: {base_emb_dim: 8192, base_num_query_heads: 64, base_num_kv_heads: 8, base_num_decoder_layers: 80,
  base_mlp_dim: 28672, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 128256, logits_via_embedding: false,
  decoder_block: llama2}
llama3.1-8b: {base_emb_dim: 4096, base_num_query_heads: 32, base_num_kv_heads: 8, base_num_decoder_layers: 32,
  base_mlp_dim: 14336, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 128256, logits_via_embedding: false,
  decoder_block: llama2}
llama3.3-70b: {base_emb_dim: 8192, base_num_query_heads: 64, base_num_kv_heads: 8, base_num_decoder_layers: 80,
  base_mlp_dim: 28672, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 128256, logits_via_embedding: false,
  decoder_block: llama2}
llama4-17b-128e: {decoder_block: llama4, mlp_activations: [silu,linear], base_emb_dim: 5120,
  base_num_decoder_layers: 48, base_num_query_heads: 40, base_num_kv_heads: 8, base_mlp_dim: 16384,
  base_moe_mlp_dim: 8192, vocab_size: 202048, num_experts: 128, shared_experts: 1, num_experts_per_tok: 1,
  interleave_moe_layer_step: 2, inhomogeneous_layer_cycle_interval: 4, chunk_attn_window_size: 8192}
llama4-17b-16e: {decoder_block: llama4, mlp_activations: [silu,linear], logits_via_embedding: false, base_emb_dim: 5120,
  base_num_decoder_layers: 48, base_num_query_heads: 40, base_num_kv_heads: 8, base_mlp_dim: 8192,
  base_moe_mlp_dim: 8192, vocab_size: 202048, num_experts: 16, shared_experts: 1, num_experts_per_tok: 1,
  interleave_moe_layer_step: 1, inhomogeneous_layer_cycle_interval: 4, chunk_attn_window_size: 8192}
ming-3.0-audio-tiny-talker: {decoder_block: qwen2, base_emb_dim: 896, base_num_query_heads: 14, base_num_kv_heads: 2,
  head_dim: 64, base_mlp_dim: 4864, base_num_decoder_layers: 24, mlp_activations: [silu,linear], vocab_size: 151936,
  logits_via_embedding: true}
ming-3.0-audio-tiny: {decoder_block: ming}
mistral-7b: {base_emb_dim: 4096, base_num_query_heads: 32, base_num_kv_heads: 8, base_mlp_dim: 14336,
  base_num_decoder_layers: 32, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 32000,
  logits_via_embedding: false, decoder_block: mistral}
mixtral-8x22b: {base_emb_dim: 6144, base_num_query_heads: 48, base_num_kv_heads: 8, base_mlp_dim: 16384,
  base_moe_mlp_dim: 16384, base_num_decoder_layers: 56, head_dim: 128, mlp_activations: [silu,linear],
  vocab_size: 32768, logits_via_embedding: false, num_experts: 8, num_experts_per_tok: 2, decoder_block: mixtral}
mixtral-8x7b: {base_emb_dim: 4096, base_num_query_heads: 32, base_num_kv_heads: 8, base_mlp_dim: 14336,
  base_moe_mlp_dim: 14336, base_num_decoder_layers: 32, head_dim: 128, mlp_activations: [silu,linear],
  vocab_size: 32000, logits_via_embedding: false, num_experts: 8, num_experts_per_tok: 2, decoder_block: mixtral}
muir-1.3b: {decoder_block: muir}
muse-spark-816b-a42b: {decoder_block: muse_spark}
olmo3-32b: {decoder_block: olmo3}
olmo3-7b-pt: {decoder_block: olmo3}
olmo3-7b: {decoder_block: olmo3}
qwen2.5-1.5b: {base_emb_dim: 1536, base_num_query_heads: 12, base_num_kv_heads: 2, base_mlp_dim: 8960,
  base_num_decoder_layers: 28, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen2,
  logits_via_embedding: true}
qwen2.5-14b: {base_emb_dim: 5120, base_num_query_heads: 40, base_num_kv_heads: 8, base_mlp_dim: 13824,
  base_num_decoder_layers: 48, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 152064, decoder_block: qwen2,
  logits_via_embedding: false}
qwen2.5-7b: {base_emb_dim: 3584, base_num_query_heads: 28, base_num_kv_heads: 4, base_mlp_dim: 18944,
  base_num_decoder_layers: 28, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 152064, decoder_block: qwen2,
  logits_via_embedding: false}
qwen3-0.6b: {base_emb_dim: 1024, base_num_query_heads: 16, base_num_kv_heads: 8, base_mlp_dim: 3072,
  base_num_decoder_layers: 28, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: true}
qwen3-1.7b-base: {base_emb_dim: 2048, base_num_query_heads: 16, base_num_kv_heads: 8, base_mlp_dim: 6144,
  base_num_decoder_layers: 28, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: true}
qwen3-1.7b: {base_emb_dim: 2048, base_num_query_heads: 16, base_num_kv_heads: 8, base_mlp_dim: 6144,
  base_num_decoder_layers: 28, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: true}
qwen3-14b-base: {base_emb_dim: 5120, base_num_query_heads: 40, base_num_kv_heads: 8, base_mlp_dim: 17408,
  base_num_decoder_layers: 40, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: false}
qwen3-14b: {base_emb_dim: 5120, base_num_query_heads: 40, base_num_kv_heads: 8, base_mlp_dim: 17408,
  base_num_decoder_layers: 40, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: false}
qwen3-235b-a22b: {decoder_block: qwen3_moe, base_emb_dim: 4096, base_mlp_dim: 1536, base_num_query_heads: 64,
  base_num_kv_heads: 4, base_num_decoder_layers: 94, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  num_experts: 128, num_experts_per_tok: 8, base_moe_mlp_dim: 1536}
qwen3-30b-a3b-base: {decoder_block: qwen3_moe, base_emb_dim: 2048, base_mlp_dim: 768, base_num_query_heads: 32,
  base_num_kv_heads: 4, base_num_decoder_layers: 48, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  num_experts: 128, num_experts_per_tok: 8, base_moe_mlp_dim: 768}
qwen3-30b-a3b: {decoder_block: qwen3_moe, base_emb_dim: 2048, base_mlp_dim: 768, base_num_query_heads: 32,
  base_num_kv_heads: 4, base_num_decoder_layers: 48, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  num_experts: 128, num_experts_per_tok: 8, base_moe_mlp_dim: 768}
qwen3-32b: {base_emb_dim: 5120, base_num_query_heads: 64, base_num_kv_heads: 8, base_mlp_dim: 25600,
  base_num_decoder_layers: 64, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: false}
qwen3-480b-a35b: {decoder_block: qwen3_moe, base_emb_dim: 6144, base_mlp_dim: 2560, base_num_query_heads: 96,
  base_num_kv_heads: 8, base_num_decoder_layers: 62, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  num_experts: 160, num_experts_per_tok: 8, base_moe_mlp_dim: 2560}
qwen3-4b-base: {base_emb_dim: 2560, base_num_query_heads: 32, base_num_kv_heads: 8, base_mlp_dim: 9728,
  base_num_decoder_layers: 36, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: true}
qwen3-4b-thinking-2507: {base_emb_dim: 2560, base_num_query_heads: 32, base_num_kv_heads: 8, base_mlp_dim: 9728,
  base_num_decoder_layers: 36, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: true}
qwen3-4b: {base_emb_dim: 2560, base_num_query_heads: 32, base_num_kv_heads: 8, base_mlp_dim: 9728,
  base_num_decoder_layers: 36, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: true}
qwen3-8b-base: {base_emb_dim: 4096, base_num_query_heads: 32, base_num_kv_heads: 8, base_mlp_dim: 12288,
  base_num_decoder_layers: 36, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: false}
qwen3-8b: {base_emb_dim: 4096, base_num_query_heads: 32, base_num_kv_heads: 8, base_mlp_dim: 12288,
  base_num_decoder_layers: 36, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936, decoder_block: qwen3,
  logits_via_embedding: false}
qwen3-custom-30b-a3b: {decoder_block: qwen3_custom_moe}
qwen3-next-80b-a3b: {decoder_block: qwen3_next, base_emb_dim: 2048, base_num_decoder_layers: 48,
  base_num_query_heads: 16, base_num_kv_heads: 2, head_dim: 256, vocab_size: 151936, base_mlp_dim: 512,
  base_moe_mlp_dim: 512, num_experts: 512, shared_experts: 1, num_experts_per_tok: 10,
  inhomogeneous_layer_cycle_interval: 4, gdn_conv_kernel_dim: 4, gdn_key_head_dim: 128, gdn_value_head_dim: 128,
  gdn_num_key_heads: 16, gdn_num_value_heads: 32, partial_rotary_factor: 0.25}
qwen3-omni-30b-a3b: {decoder_block: qwen3_moe, base_emb_dim: 2048, base_mlp_dim: 768, base_num_query_heads: 32,
  base_num_kv_heads: 4, base_num_decoder_layers: 48, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 152064,
  num_experts: 128, num_experts_per_tok: 8, base_moe_mlp_dim: 768}
qwen3-vl-2b: {decoder_block: qwen3, base_emb_dim: 2048, base_mlp_dim: 6144, base_num_query_heads: 16,
  base_num_kv_heads: 8, base_num_decoder_layers: 28, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  logits_via_embedding: true}
qwen3-vl-30b-a3b: {decoder_block: qwen3_moe, base_emb_dim: 2048, base_mlp_dim: 768, base_num_query_heads: 32,
  base_num_kv_heads: 4, base_num_decoder_layers: 48, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  num_experts: 128, num_experts_per_tok: 8, base_moe_mlp_dim: 768}
qwen3-vl-4b: {decoder_block: qwen3, base_emb_dim: 2560, base_mlp_dim: 9728, base_num_query_heads: 32,
  base_num_kv_heads: 8, base_num_decoder_layers: 36, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  logits_via_embedding: true}
qwen3.5-35b-a3b-fp8: {decoder_block: qwen3_5, base_emb_dim: 2048, base_num_decoder_layers: 40, base_num_query_heads: 16,
  base_num_kv_heads: 2, head_dim: 256, vocab_size: 248320, base_mlp_dim: 512, base_moe_mlp_dim: 512, num_experts: 256,
  shared_experts: 1, num_experts_per_tok: 8, inhomogeneous_layer_cycle_interval: 4, gdn_conv_kernel_dim: 4,
  gdn_key_head_dim: 128, gdn_value_head_dim: 128, gdn_num_key_heads: 16, gdn_num_value_heads: 32,
  partial_rotary_factor: 0.25, logits_via_embedding: False, weight_dtype: float8_e4m3fn, dtype: bfloat16}
qwen3.5-35b-a3b: {decoder_block: qwen3_5, base_emb_dim: 2048, base_num_decoder_layers: 40, base_num_query_heads: 16,
  base_num_kv_heads: 2, head_dim: 256, vocab_size: 248320, base_mlp_dim: 512, base_moe_mlp_dim: 512, num_experts: 256,
  shared_experts: 1, num_experts_per_tok: 8, inhomogeneous_layer_cycle_interval: 4, gdn_conv_kernel_dim: 4,
  gdn_key_head_dim: 128, gdn_value_head_dim: 128, gdn_num_key_heads: 16, gdn_num_value_heads: 32,
  partial_rotary_factor: 0.25}
qwen3.5-397b-a17b-fp8: {decoder_block: qwen3_5, base_emb_dim: 4096, base_num_decoder_layers: 60,
  base_num_query_heads: 32, base_num_kv_heads: 2, head_dim: 256, vocab_size: 248320, base_mlp_dim: 1024,
  base_moe_mlp_dim: 1024, num_experts: 512, shared_experts: 1, num_experts_per_tok: 10,
  inhomogeneous_layer_cycle_interval: 4, gdn_conv_kernel_dim: 4, gdn_key_head_dim: 128, gdn_value_head_dim: 128,
  gdn_num_key_heads: 16, gdn_num_value_heads: 64, partial_rotary_factor: 0.25, logits_via_embedding: False,
  weight_dtype: float8_e4m3fn, dtype: bfloat16}
qwen3.5-397b-a17b: {decoder_block: qwen3_5, base_emb_dim: 4096, base_num_decoder_layers: 60, base_num_query_heads: 32,
  base_num_kv_heads: 2, head_dim: 256, vocab_size: 248320, base_mlp_dim: 1024, base_moe_mlp_dim: 1024, num_experts: 512,
  shared_experts: 1, num_experts_per_tok: 10, inhomogeneous_layer_cycle_interval: 4, gdn_conv_kernel_dim: 4,
  gdn_key_head_dim: 128, gdn_value_head_dim: 128, gdn_num_key_heads: 16, gdn_num_value_heads: 64,
  partial_rotary_factor: 0.25}
qwen3.5-9b: {decoder_block: qwen3_5, base_emb_dim: 4096, base_num_decoder_layers: 32, base_num_query_heads: 16,
  base_num_kv_heads: 4, head_dim: 256, vocab_size: 248320, base_mlp_dim: 12288, mlp_activations: [silu,linear],
  inhomogeneous_layer_cycle_interval: 4, gdn_conv_kernel_dim: 4, gdn_key_head_dim: 128, gdn_value_head_dim: 128,
  gdn_num_key_heads: 16, gdn_num_value_heads: 32, partial_rotary_factor: 0.25, logits_via_embedding: False}
qwen3.8-2.4t-a95b: {decoder_block: qwen3_5, base_emb_dim: 8192, base_num_decoder_layers: 92, base_num_query_heads: 64,
  base_num_kv_heads: 4, head_dim: 256, vocab_size: 248320, base_mlp_dim: 2048, base_moe_mlp_dim: 2048, num_experts: 512,
  shared_experts: 1, num_experts_per_tok: 10, inhomogeneous_layer_cycle_interval: 4, gdn_conv_kernel_dim: 4,
  gdn_key_head_dim: 128, gdn_value_head_dim: 128, gdn_num_key_heads: 16, gdn_num_value_heads: 128,
  partial_rotary_factor: 0.25}
weaver-max: {decoder_block: qwen3, base_emb_dim: 5120, base_mlp_dim: 25600, base_num_query_heads: 64,
  base_num_kv_heads: 8, base_num_decoder_layers: 64, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  logits_via_embedding: false}
weaver-mini-diffuser: {decoder_block: weaver}
weaver-mini: {decoder_block: qwen3, base_emb_dim: 4096, base_mlp_dim: 12288, base_num_query_heads: 32,
  base_num_kv_heads: 8, base_num_decoder_layers: 36, head_dim: 128, mlp_activations: [silu,linear], vocab_size: 151936,
  logits_via_embedding: false}
weaver: {decoder_block: weaver}
