base_emb_dim: 256
base_num_query_heads: 4
base_num_kv_heads: 2
base_num_decoder_layers: 2
mlp_activations: ["silu", "linear"]
num_experts: 4
num_experts_per_tok: 2
decoder_block: "mixtral"
