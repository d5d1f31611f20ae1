//! Finds a cycle in a sequence, and a start for it that does not depend on where the sequence starts.
//!
//! Signal handlers call these functions, so they do not allocate.

/// Returns the shortest sequence that `steps` ends with twice, after the step that ends it.
pub(super) fn find_cycle<T: Eq>(steps: &[T]) -> Option<&[T]> {
    let get_suffix = |length: usize| &steps[steps.len() - length..];
    let is_period = |period: &usize| {
        let suffix = get_suffix(2 * period + 1).iter().rev();
        (suffix.clone().zip(suffix.skip(*period))).all(|(later, earlier)| later == earlier)
    };
    (1..steps.len().div_ceil(2)).find(is_period).map(get_suffix)
}

/// Returns the index at which the least rotation of the keys of `cycle` starts, unless it has several.
pub(super) fn find_least_rotation<T, K: Ord>(cycle: &[T], get_key: fn(&T) -> &K) -> Option<usize> {
    let rotate = |start: usize| cycle[start..].iter().chain(&cycle[..start]).map(get_key);
    let least = (0..cycle.len()).min_by(|a, b| rotate(*a).cmp(rotate(*b)))?;
    (least + 1..cycle.len())
        .all(|start| rotate(start).ne(rotate(least)))
        .then_some(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn least_rotation_of_a_cycle_does_not_depend_on_the_start_of_the_trace() {
        let steps = b"xyabaacabaacabaacabaac";
        for end in 13..=steps.len() {
            let mut cycle = find_cycle(&steps[..end]).unwrap().to_vec();
            let start = find_least_rotation(&cycle, |key| key).unwrap();
            cycle.rotate_left(start);
            assert_eq!(cycle, b"aacab");
        }
        assert_eq!(find_cycle(&steps[..12]), None);
        assert_eq!(find_least_rotation(b"baba", |key| key), None);
    }
}
