// The pipeline's closed form, and the order in which its stepper starts DMAs, waits for them and computes.
#include "chip/double_buffer.h"

#include <math.h>

double estimate_steady_state_time(double transfer_s, double compute_s, double overlap_loss) {
    double longer_s = fmax(transfer_s, compute_s), shorter_s = fmin(transfer_s, compute_s);
    // Steps vary and there are only two buffers, so the closer the two times are, the more each side stalls.
    return longer_s + (longer_s > 0 ? overlap_loss * shorter_s * shorter_s / longer_s : 0);
}

double estimate_pipeline_time(double transfer_s, double compute_s, double fill_drain_s, double step_count,
                              double overlap_loss) {
    double step_s = compute_s / step_count;
    return fill_drain_s + step_s +
           estimate_steady_state_time(transfer_s - fill_drain_s, compute_s - step_s, overlap_loss);
}

void run_pipeline(const PipelineCallbacks *callbacks, void *user_data, PipelineOperand *operands,
                  int operand_count, int64_t step_count) {
    for (int i = 0; i < operand_count; i++) {
        callbacks->select_block(user_data, i, 0);
        if (operands[i].is_input)
            operands[i].latest_dma = callbacks->start_dma(user_data, i, 0);
    }
    for (int64_t step = 0; (!callbacks->advance || callbacks->advance(user_data, step)) && step < step_count;
         step++) {
        bool is_last = step == step_count - 1;
        DmaToken input = 0, output = 0;
        for (int i = 0; i < operand_count; i++) {
            PipelineOperand *operand = &operands[i];
            if (operand->is_input)
                input = fmax(input, operand->latest_dma);
            else
                output = fmax(output, operand->blocking_dma);
            operand->block_changes = !is_last && callbacks->select_block(user_data, i, step + 1);
            if (operand->is_input && operand->block_changes && operand->is_double_buffered)
                operand->latest_dma = callbacks->start_dma(user_data, i, step + 1);
        }
        callbacks->wait_for_dmas(user_data, step ? PIPELINE_STEADY_STATE : PIPELINE_PROLOGUE, input, output);
        callbacks->compute(user_data, step);
        for (int i = 0; i < operand_count; i++) {
            PipelineOperand *operand = &operands[i];
            if (operand->is_output && (operand->block_changes || is_last)) {
                DmaToken previous = operand->latest_dma;
                operand->latest_dma = callbacks->start_dma(user_data, i, step);
                operand->blocking_dma = operand->is_double_buffered ? previous : operand->latest_dma;
            } else if (operand->block_changes && !operand->is_double_buffered) {
                operand->latest_dma = callbacks->start_dma(user_data, i, step + 1); // its one buffer is free
            }
        }
    }
    for (int i = 0; i < operand_count; i++)
        callbacks->wait_for_dmas(user_data, PIPELINE_EPILOGUE,
                                 operands[i].is_output ? 0 : operands[i].latest_dma,
                                 operands[i].is_output ? operands[i].latest_dma : 0);
}
