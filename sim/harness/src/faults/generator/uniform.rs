//! The baseline that the targeted generator is measured against.

use seedfall_kernel::Random;

use super::context::FaultContext;
use super::interface::FaultGenerator;
use super::single::generate_fault;
use crate::faults::fault::Fault;
use crate::faults::target::Target;

/// Generates `RATE` faults per three intervals, with uniform kinds, times and nodes.
#[derive(Default)]
pub(super) struct Uniform<const RATE: u64>;

impl<const RATE: u64> FaultGenerator for Uniform<RATE> {
    fn name() -> &'static str {
        match RATE {
            ..3 => "uniform-sparse",
            3 => "uniform",
            _ => "uniform-dense",
        }
    }

    fn generate(&self, context: &FaultContext, random: &mut Random) -> Vec<Fault> {
        let count = (context.interval_count() * RATE).div_ceil(3);
        (0..count)
            .map(|_| generate_untargeted_fault(context, random))
            .collect()
    }
}

fn generate_untargeted_fault(context: &FaultContext, random: &mut Random) -> Fault {
    let kind = *random.pick(&context.kinds);
    let mut fault = generate_fault(context, kind, false, context.max_duration, random);
    for target in fault.iter_targets_and_peers_mut() {
        if let Target::LeaderOrServer(_) = target {
            *target = context.sample_server(random);
        }
    }
    fault.at = context.sample_time(random);
    fault
}
