# A made-up model of about a billion parameters, in the form of MaxText's model files.
decoder_block: "llama2"
base_num_decoder_layers: 16
base_emb_dim: 2048
base_mlp_dim: 6144
base_num_query_heads: 16
base_num_kv_heads: 4
head_dim: 128
mlp_activations: ["silu", "linear"]
vocab_size: 32768
logits_via_embedding: false
