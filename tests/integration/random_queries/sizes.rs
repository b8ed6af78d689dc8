//! The sizes of each database's work, drawn so that its few rows meet every boundary.

use snowmelt_types::Sizes;

use super::dice::Dice;
use super::trial::Site;

pub fn draw(site: Site, number: u64) -> Sizes {
    let dice = Dice::new(number.rotate_right(1));
    let usual = Sizes::PRODUCTION;
    let of_dataflows = Sizes {
        step_rows: dice.pick(&[1, 3, 8, 20, 64, usual.step_rows]),
        chunk_rows: dice.pick(&[2, 3, 5, 8, 20, usual.chunk_rows]),
        patient_steps: dice.pick(&[1, 4, usual.patient_steps]),
        buckets: dice.pick(&[1, 6, 24, usual.buckets]),
        near_rows: dice.pick(&[2, 4, usual.near_rows]),
        trial_rows: dice.pick(&[2, 8, usual.trial_rows]),
        most_runs: dice.pick(&[2, 3, usual.most_runs]),
        key_hash_bits: dice.pick(&[1, 2, 4, usual.key_hash_bits]),
        row_hash_bits: dice.pick(&[0, 1, 3, usual.row_hash_bits]),
        heap_bytes: dice.pick(&[0, 64 << 10, usual.heap_bytes, usual.heap_bytes]),
        least_spilled_bytes: dice.pick(&[0, 16]),
        file_bytes: dice.pick(&[512, 4 << 10, usual.file_bytes]),
        large_run_bytes: dice.pick(&[1 << 10, usual.large_run_bytes]),
        ..usual
    };
    match site {
        // A cluster runs no queries, and the refresh that it is killed in needs a large table.
        Site::Cluster => of_dataflows,
        Site::Threads => Sizes {
            query_batch_rows: dice.pick(&[2, 3, 7, 16, usual.query_batch_rows]),
            query_partitions_per_worker: dice.pick(&[1, 1, 2]),
            partition_rows: dice.pick(&[2, 10, usual.partition_rows]),
            broadcast_rows: dice.pick(&[0, 6, usual.broadcast_rows]),
            operator_bytes: dice.pick(&[0, 400, usual.operator_bytes, usual.operator_bytes]),
            ..of_dataflows
        },
    }
}
