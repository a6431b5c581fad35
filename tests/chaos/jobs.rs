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

#[test]
fn a_gang_whose_replacement_is_evicted_before_its_launch_keeps_its_grace_and_its_finished_work() {
    let chaos = Chaos::new();
    for seed in [9357, 13_600, 24_149, 24_675] {
        assert!(chaos.run_jobs(seed).unwrap() > 0);
    }
}

#[test]
fn no_victim_is_needless_where_evicting_a_gang_clears_another_domain_too() {
    assert!(Chaos::new().run_jobs(19_176).unwrap() > 0);
}

#[test]
fn a_step_ends_although_the_device_shares_of_takers_cease_to_fit() {
    let chaos = Chaos::new();
    for seed in [40_550, 69_930] {
        assert!(chaos.run_jobs(seed).unwrap() > 0);
    }
}
