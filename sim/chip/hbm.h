// Memory traffic of a core and its transfer time. This is the only model of HBM bandwidth.
//
// HBM is one bus for reads and writes. Refresh and row activation limit a long transfer to hbm.efficiency of
// peak bandwidth. Each short contiguous run adds an activation overhead, and each switch between reading and
// writing adds a bus turnaround.
#pragma once

#include "hlo/shape.h"
#include "machine/chip.h"

typedef struct {
    double read_bytes, written_bytes; // HBM
    double run_count;                 // contiguous HBM runs, if there are many
    double cmem_bytes, vmem_bytes;    // read or written, of resident arrays
    double to_host_bytes, from_host_bytes;
} Traffic;

// Each adds `fraction` of the bytes of every array in `shape` to the traffic of that array's memory space.
void add_read(Traffic *traffic, const Shape *shape, double fraction);
void add_write(Traffic *traffic, const Shape *shape, double fraction);

void add_traffic(Traffic *total, const Traffic *addend, double multiplier);

static inline double get_write_fraction(const Traffic *traffic) {
    return traffic->written_bytes > 0
               ? traffic->written_bytes / (traffic->read_bytes + traffic->written_bytes + traffic->cmem_bytes)
               : 0;
}

// Returns one device's sustained bandwidth for long unidirectional transfers, in bytes per second.
static inline double get_device_hbm_bandwidth(const Chip *chip) {
    return chip->hbm_bandwidth * chip->hbm_efficiency / chip->devices;
}

// Returns the seconds for interleaved reads and writes: transfer time plus turnaround time.
double estimate_hbm_time(const Chip *chip, const Traffic *traffic);

// Returns the seconds for the bytes and runs of `traffic`, without bus turnaround.
double estimate_hbm_transfer_time(const Chip *chip, const Traffic *traffic);
double estimate_hbm_turnaround_time(const Chip *chip, const Traffic *traffic);

double estimate_cmem_time(const Chip *chip, const Traffic *traffic);

// Returns the latency of an op's first read plus that of its last write, in seconds.
double estimate_transfer_latency(const Chip *chip, const Traffic *traffic);
