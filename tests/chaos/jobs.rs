//! The job master holds under random faults. The tests beside the witness show that it can fail.

use wharfinger::sim::Chaos;

#[test]
fn job_masters_hold_and_replay_from_their_seed() {
    let chaos = Chaos::new();
    for seed in 0..200 {
        assert!(chaos.run_jobs(seed).unwrap() > 0);
    }
    assert_eq!(chaos.run_jobs(3), chaos.run_jobs(3));
}
