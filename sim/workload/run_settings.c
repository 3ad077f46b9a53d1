// Resolves a file's mesh and batch for a machine, as MaxText does when it starts.
#include "workload/run_settings.h"

#include <math.h>

#include "base/arithmetic.h"

const char *const degree_names[] = {"data",   "pipeline",        "fsdp", "context-parallel",
                                    "tensor", "expert-parallel", nullptr};

int64_t multiply_degrees(const int64_t *degrees) {
    int64_t product = 1;
    for (int i = 0; i < DEGREE_COUNT; i++)
        product = saturating_multiply(product, max_int(degrees[i], 1));
    return product;
}

// Multiplies the `automatic` degree by the factor of `total` that `degrees` leave unused.
static void fill_automatic_degree(int64_t *degrees, OptionalInteger automatic, int64_t total) {
    if (automatic.is_set)
        degrees[automatic.value] *= max_int(total / multiply_degrees(degrees), 1);
}

// A data-parallel degree of 1 stays unset, so that it takes any unused devices. Inference uses only the
// file's tensor and expert degrees, since FSDP and pipelining are for training.
static void resolve_mesh(StepConfig *step, const RunSettings *file, const Machine *machine,
                         bool is_training) {
    int64_t user_device_count = multiply_degrees(step->degrees), degrees[DEGREE_COUNT];
    if (machine && user_device_count >= count_machine_devices(machine) && user_device_count > 1)
        return; // the user's degrees are a whole mesh, which replaces the file's
    for (int i = 0; i < DEGREE_COUNT; i++)
        degrees[i] = file->dcn.degrees[i];
    fill_automatic_degree(degrees, file->dcn.automatic_degree, machine ? machine->slice_count : 1);
    for (int i = 0; i < DEGREE_COUNT; i++)
        degrees[i] = get_or_default(step->degrees[i], degrees[i] * file->ici.degrees[i]);
    if (machine && !step->degrees[file->ici.automatic_degree.value])
        fill_automatic_degree(degrees, file->ici.automatic_degree, count_machine_devices(machine));
    for (int i = 0; i < DEGREE_COUNT; i++) {
        bool applies = is_training ? i != DEGREE_DATA || degrees[i] > 1
                                   : (i == DEGREE_TENSOR || i == DEGREE_EXPERT) && degrees[i] > 1;
        if (applies)
            step->degrees[i] = degrees[i];
    }
}

// Without a machine, the mesh alone gives the number of devices.
static int64_t compute_batch(const StepConfig *step, double per_device_batch, const Machine *machine) {
    int64_t device_count = machine ? count_machine_devices(machine) : multiply_degrees(step->degrees);
    double batch = fmax(floor(per_device_batch * (double)device_count), 1);
    return saturating_multiply((int64_t)fmin(batch, 0x1p62), get_or_default(step->accumulation_steps, 1));
}

static RematConfig merge_remat_configs(RematConfig file, RematConfig user) {
    if (user.policy.is_set)
        return user;
    return (RematConfig){file.policy, user.saved_tensors.is_set ? user.saved_tensors : file.saved_tensors,
                         user.offloaded_tensors.is_set ? user.offloaded_tensors : file.offloaded_tensors};
}

StepConfig resolve_run_settings(const RunSettings *file, const StepConfig *user, const Machine *machine,
                                bool is_training, bool is_decoding) {
    StepConfig step = *user;
    if (is_training) {
        step.accumulation_steps = get_or_default(step.accumulation_steps, file->step.accumulation_steps);
        step.remat = merge_remat_configs(file->step.remat, step.remat);
    }
    if (file->ici.degrees[DEGREE_DATA])
        resolve_mesh(&step, file, machine, is_training);
    for (int i = 0; i < DEGREE_COUNT; i++)
        step.degrees[i] = get_or_default(step.degrees[i], file->step.degrees[i]);
    if (step.degrees[DEGREE_PIPELINE] > 1) {
        step.microbatch_count = get_or_default(step.microbatch_count, file->step.microbatch_count);
        step.layers_per_repeat = get_or_default(step.layers_per_repeat, file->step.layers_per_repeat);
    }
    if (!step.batch && file->per_device_batch > 0 && (is_training || is_decoding))
        step.batch = compute_batch(&step, file->per_device_batch, machine);
    step.batch = get_or_default(step.batch, file->step.batch);
    return step;
}
