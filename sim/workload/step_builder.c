// Runs the generator of a model's family, and prints its graph. Start at generate_model().
#include "workload/step_builder.h"

#include <ctype.h>

Value *declare_input(StepBuilder *step, const char *name, ElementType type, NamedDims dims) {
    if (!step->accumulation_index)
        return add_graph_parameter(step->graph, name, type, dims, ROLE_NONE);
    NamedDims stacked_dims = join_dims(DIMS("A", step->model->accumulation_steps), dims);
    return emit_row_read(add_graph_parameter(step->graph, name, type, stacked_dims, ROLE_NONE),
                         step->accumulation_index);
}

// Decode and serving activations are too small for a reduce-scatter and an all-gather to beat one all-reduce.
AxisSet get_feature_axes(const StepBuilder *step) {
    return step->model->phase == PHASE_DECODE || step->model->phase == PHASE_SERVE ? 0 : TENSOR_AXES;
}

static const char *format_module_name(Context *ctx, const Model *model) {
    const char *prefix = isalpha((unsigned char)*model->name) ? "" : "model_";
    char *name = format_string(ctx, "%s%.64s_%s", prefix, model->name, phase_names[model->phase]);
    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c))
            *c = '_';
    return name;
}

GeneratedProgram generate_model(Context *ctx, const Model *model) {
    if (model->phase == PHASE_SERVE && !model->logit_row_count)
        fail_usage(
            ctx, "--phase serve is many steps, which `tpusim serve` runs; one is --phase prefill or decode");
    static void (*const builders[])(StepBuilder *) = {
        [FAMILY_TRANSFORMER] = build_transformer,
        [FAMILY_BERT] = build_encoder,
        [FAMILY_VIT] = build_encoder,
        [FAMILY_FLUX] = build_flux,
        [FAMILY_RESNET] = build_resnet,
        [FAMILY_DLRM] = build_dlrm,
    };
    StepBuilder step = {.graph = create_graph(ctx), .model = model, .mesh = &model->mesh};
    builders[model->family](&step);
    // The backward pass has two matmuls per forward matmul.
    GeneratedProgram generated = {.parameter_count =
                                      step.parameter_count + count_omitted_parameters(&model->transformer),
                                  .model_flops = step.forward_flops * (model->phase == PHASE_TRAIN ? 3 : 1)};
    generated.hlo = print_graph_hlo(step.graph, format_module_name(ctx, model),
                                    list_mesh_axis_sizes(ctx, model), generated.role_bytes);
    return generated;
}
