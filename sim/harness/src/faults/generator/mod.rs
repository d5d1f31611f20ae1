//! Generates the faults of one seed.

mod anchored;
mod background;
mod burst;
mod chain;
mod client_split;
mod context;
mod correlated;
mod interface;
mod leader_isolation;
mod recovery_crash;
mod rotation;
mod single;
mod targeted;
mod uniform;

use seedfall_contract::{NodeId, SettingError, Settings, Time, micros};
use seedfall_kernel::Random;

pub(crate) use self::anchored::vary_faults;
pub use self::context::FaultContext;
pub use self::interface::FaultGenerator;
use self::single::{generate_fault, sample_server_target};
pub use self::targeted::Targeted;
use self::uniform::Uniform;
use super::fault::Fault;
use super::target::Target;

/// A [`FaultGenerator`] with its type erased.
#[derive(Clone, Copy)]
pub(crate) struct FaultGeneratorEntry {
    name: &'static str,
    create: fn() -> Box<dyn FaultGenerator>,
}

impl FaultGeneratorEntry {
    pub fn new<G: FaultGenerator + Default>() -> FaultGeneratorEntry {
        FaultGeneratorEntry {
            name: G::name(),
            create: || Box::new(G::default()),
        }
    }
}

/// Returns the generator that the `mix` key of `settings` names, and that name. The default is
/// `custom`, if there is one.
pub(crate) fn configure_generator(
    settings: &Settings,
    custom: Option<FaultGeneratorEntry>,
) -> Result<(Box<dyn FaultGenerator>, &'static str), SettingError> {
    let built_in = [
        FaultGeneratorEntry::new::<Targeted>(),
        FaultGeneratorEntry::new::<Uniform<1>>(),
        FaultGeneratorEntry::new::<Uniform<3>>(),
        FaultGeneratorEntry::new::<Uniform<9>>(),
    ];
    let options = Vec::from_iter(custom.into_iter().chain(built_in).map(|it| (it.name, it)));
    let entry = settings.choice("mix", &options)?;
    Ok(((entry.create)(), entry.name))
}

/// Returns the faults of `seed`, sorted by time: those of `generator` whose kinds are enabled and,
/// in one seed of three, permanent faults up to the system's limit of unavailable servers.
pub(crate) fn generate_faults(
    generator: &dyn FaultGenerator,
    context: &FaultContext,
    seed: u64,
) -> Vec<Fault> {
    if context.kinds.is_empty() {
        return Vec::new();
    }
    if context.server_count == 0 {
        return generate_client_faults(generator, context, seed);
    }
    let random = &mut Random::new(seed, "faults", 0);
    let mut faults = generator.generate(context, random);
    faults.retain(|fault| context.is_enabled(fault.kind()));
    if random.one_in(3) {
        let permanent_count = faults.iter().filter(|fault| fault.is_permanent).count();
        for _ in permanent_count..context.max_unavailable_servers.into() {
            faults.extend(generate_permanent_fault(context, random));
        }
    }
    faults.sort_by_key(|fault| fault.at);
    faults
}

/// Returns the faults of a cluster with no server, whose clients are targeted as servers would be.
fn generate_client_faults(
    generator: &dyn FaultGenerator,
    context: &FaultContext,
    seed: u64,
) -> Vec<Fault> {
    let mut context = context.clone();
    context.server_count = context.client_count.max(1);
    let mut faults = generate_faults(generator, &context, seed);
    for target in faults
        .iter_mut()
        .flat_map(Fault::iter_targets_and_peers_mut)
    {
        *target = match *target {
            Target::Servers => Target::Clients,
            Target::Node(node) => Target::Node(NodeId::client(node.number())),
            Target::LeaderOrServer(number) => {
                Target::Node(NodeId::client(number as u16 % context.server_count))
            }
            other => other,
        };
    }
    faults
}

/// Generates a fault, late in the fault phase, that keeps one server out of the liveness check.
fn generate_permanent_fault(context: &FaultContext, random: &mut Random) -> Option<Fault> {
    let kinds = Vec::from_iter(
        context
            .kinds
            .iter()
            .copied()
            .filter(|it| it.can_be_permanent()),
    );
    let kind = context.sample_enabled_kind(&kinds, random)?;
    let mut fault = generate_fault(context, kind, false, context.max_duration, random);
    let end = micros(context.duration);
    fault.at = Time(end - random.magnitude(end.div_ceil(256)..=end.div_ceil(2)));
    fault.targets = vec![sample_server_target(context, false, random)];
    fault.is_permanent = true;
    if let Some(link) = fault.link_mut() {
        let includes_clients = random.one_in(2);
        link.peers = Vec::from_iter((!includes_clients).then_some(Target::Servers));
    }
    Some(fault)
}
