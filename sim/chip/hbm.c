// Attributes an array's bytes to its memory space, and estimates HBM and CMEM transfer times.
#include "chip/hbm.h"

#include <math.h>

static void add_transfer(Traffic *traffic, const Shape *shape, double fraction, bool is_write) {
    for (int i = 0; i < shape->element_count; i++)
        add_transfer(traffic, shape->elements[i], fraction, is_write);
    if (element_types[shape->type].kind == NOT_A_NUMBER)
        return;
    double bytes = floor(fraction * (double)get_stored_bytes(shape));
    if (shape->memory_space == SPACE_HBM && is_write)
        traffic->written_bytes += bytes;
    else if (shape->memory_space == SPACE_HBM)
        traffic->read_bytes += bytes;
    else if (shape->memory_space == SPACE_HOST && is_write)
        traffic->to_host_bytes += bytes;
    else if (shape->memory_space == SPACE_HOST)
        traffic->from_host_bytes += bytes;
    else if (shape->memory_space == SPACE_CMEM)
        traffic->cmem_bytes += bytes;
    else
        traffic->vmem_bytes += bytes;
}

void add_read(Traffic *traffic, const Shape *shape, double fraction) {
    add_transfer(traffic, shape, fraction, false);
}

void add_write(Traffic *traffic, const Shape *shape, double fraction) {
    add_transfer(traffic, shape, fraction, true);
}

void add_traffic(Traffic *total, const Traffic *addend, double multiplier) {
    total->read_bytes += multiplier * addend->read_bytes;
    total->written_bytes += multiplier * addend->written_bytes;
    total->run_count += multiplier * addend->run_count;
    total->cmem_bytes += multiplier * addend->cmem_bytes;
    total->vmem_bytes += multiplier * addend->vmem_bytes;
    total->to_host_bytes += multiplier * addend->to_host_bytes;
    total->from_host_bytes += multiplier * addend->from_host_bytes;
}

double estimate_hbm_time(const Chip *chip, const Traffic *traffic) {
    return estimate_hbm_transfer_time(chip, traffic) + estimate_hbm_turnaround_time(chip, traffic);
}

double estimate_hbm_transfer_time(const Chip *chip, const Traffic *traffic) {
    double overhead_bytes = chip->hbm_run_overhead * traffic->run_count;
    return (traffic->read_bytes + traffic->written_bytes + overhead_bytes) / get_device_hbm_bandwidth(chip);
}

// Reads and writes alternate in equal batches until the direction with fewer bytes completes.
double estimate_hbm_turnaround_time(const Chip *chip, const Traffic *traffic) {
    return chip->hbm_turnaround * fmin(traffic->read_bytes, traffic->written_bytes) /
           get_device_hbm_bandwidth(chip);
}

double estimate_cmem_time(const Chip *chip, const Traffic *traffic) {
    return traffic->cmem_bytes / (chip->cmem_bytes_per_cycle * chip->clock * get_cores_per_device(chip));
}

double estimate_transfer_latency(const Chip *chip, const Traffic *traffic) {
    if (traffic->to_host_bytes + traffic->from_host_bytes > 0)
        return chip->pcie_latency;
    // The first read and the last write each expose one DMA latency.
    int wait_count = (traffic->read_bytes + traffic->cmem_bytes > 0) + (traffic->written_bytes > 0);
    return chip->dma_latency * wait_count;
}
