// Evaluates a study's points in parallel. Each has its own context, which isolates failures.
#include "study/points.h"

#include <omp.h>
#include <stdatomic.h>

#include "base/arithmetic.h"
#include "base/job.h"

typedef struct {
    const PointEvaluator *evaluator;
    int point_index;
    PointResult result;               // in the point's own context
    const PointResult *stored_result; // copy in the study's context
    bool should_continue;
} PointEvaluation;

static void compute_point_metrics(Context *ctx, void *argument) {
    PointEvaluation *evaluation = argument;
    evaluation->result.metrics =
        evaluation->evaluator->evaluate(ctx, evaluation->evaluator->user_data, evaluation->point_index);
}

static void compute_point_result(Context *ctx, void *argument) {
    PointResult *result = &((PointEvaluation *)argument)->result;
    if (!context_try(ctx, compute_point_metrics, argument))
        result->error = format_string(ctx, "%s", get_context_error(ctx));
    for (int i = 0; i < get_warning_count(ctx); i++)
        PUSH(ctx, &result->warnings, get_warning(ctx, i));
}

static void store_point_result(Context *study_ctx, void *argument) {
    PointEvaluation *evaluation = argument;
    evaluation->stored_result = copy_point_result(study_ctx, &evaluation->result);
}

static void notify_point_finished(Context *ctx, void *argument) {
    PointEvaluation *evaluation = argument;
    const PointEvaluator *evaluator = evaluation->evaluator;
    evaluation->should_continue =
        !evaluator->on_finished ||
        evaluator->on_finished(ctx, evaluator->user_data, evaluation->point_index, evaluation->stored_result);
}

// Returns false if out of memory. Only the critical section accesses `study_ctx`.
static bool evaluate_in_child_context(Context *study_ctx, PointEvaluation *evaluation) {
    Context *ctx = context_new_child(study_ctx);
    bool succeeded = ctx && context_try(ctx, compute_point_result, evaluation);
#pragma omp critical(finished_point)
    succeeded = succeeded && context_try(study_ctx, store_point_result, evaluation) &&
                context_try(ctx, notify_point_finished, evaluation);
    context_free(ctx);
    return succeeded;
}

bool evaluate_points(Context *ctx, WorkerConfig workers, PointEvaluator evaluator,
                     const PointResult **results, int count) {
    int thread_count =
        (int)min_int(workers.thread_count ? workers.thread_count : omp_get_max_threads(), count);
    if (!thread_count)
        return true;
    _Atomic int64_t finished_count = evaluator.previous_count;
    for (int i = 0; i < count; i++)
        finished_count += results[i] != nullptr;
    atomic_bool is_stopped = !report_progress(workers.progress, finished_count, evaluator.total_count),
                is_out_of_memory = false;

#pragma omp parallel for schedule(dynamic) num_threads(thread_count)
    for (int i = 0; i < count; i++) {
        if (results[i] || is_stopped || is_out_of_memory)
            continue;
        PointEvaluation evaluation = {&evaluator, .point_index = i};
        if (!evaluate_in_child_context(ctx, &evaluation))
            is_out_of_memory = true;
        else if (!evaluation.should_continue)
            is_stopped = true;
        results[i] = evaluation.stored_result;
        finished_count++;
        if (omp_get_thread_num() == 0 &&
            !report_progress(workers.progress, finished_count, evaluator.total_count))
            is_stopped = true;
    }
    if (is_out_of_memory)
        fail_as(ctx, FAILURE_MEMORY, "out of memory");
    return !is_stopped && report_progress(workers.progress, finished_count, evaluator.total_count);
}
