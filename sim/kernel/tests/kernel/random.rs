use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use seedfall_contract::Ratio;
use seedfall_kernel::{Digest, Random};

/// If these change, every seed names a different run.
#[test]
fn samplers_match_known_answers() {
    let mut random = Random::new(7, "known", 3);
    let mut order = [0, 1, 2, 3, 4];
    random.shuffle(&mut order);
    let hit_count = (0..1_000)
        .filter(|_| random.chance(Ratio::percent(30)))
        .count() as u64;
    let samples = [
        random.bits(),
        random.below(1_000),
        random.between(5..=9),
        random.magnitude(1..=1 << 20),
        hit_count,
    ];
    assert_eq!(
        (order, samples, Digest::of("seedfall")),
        (
            [4, 1, 0, 2, 3],
            [15136650400061811252, 945, 7, 758290, 327],
            1491477822425375545
        )
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn samples_stay_in_range(seed: u64, one: u64, other: u64, shifts in [0..64_u32, 0..64]) {
        let (one, other) = (one >> shifts[0], other >> shifts[1]);
        let range = one.min(other)..=one.max(other);
        let mut random = Random::new(seed, "range", 0);
        prop_assert!(range.contains(&random.between(range.clone())));
        prop_assert!(range.contains(&random.magnitude(range.clone())));
    }
}
