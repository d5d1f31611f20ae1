//! A system paired with a workload: what a scenario names, and what a plan runs on.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seedfall_contract::{NodeId, SettingError, Settings};
use seedfall_kernel::backend::delegate_scheduling;
use seedfall_kernel::{
    Engine, HardwareConfig, Load, Mutation, Probe, Runtime, RuntimeConfig, System, Workload,
};

use super::application::{Application, NativeApplication};
use super::backend::Backend;
use super::config::RunConfig;
use super::controller::{DriverHandle, RunController};
use super::driver::ClientDriver;
use super::execute::execute_run;
use super::isolation::Isolation;
use super::plan::{Plan, PlanError};
use super::result::{RunOptions, RunResult};
use crate::CheckerEntry;
use crate::faults::{
    Fault, FaultContext, FaultGenerator, FaultGeneratorEntry, FaultInjector, FaultKind,
    InjectionLimits, Trigger, configure_generator, generate_faults,
};
use crate::probes::{HARNESS_PROBES, iter_built_in_probes};

type ApplicationFactory =
    dyn Fn(&Settings) -> Result<Rc<dyn Application>, SettingError> + Send + Sync;

/// A system and a workload that can run on it, before their settings are read. Cloning is cheap.
#[derive(Clone)]
pub struct Model {
    /// The system's name.
    pub system: &'static str,
    /// The workload's name.
    pub workload: &'static str,
    /// A one-line description of the workload.
    pub workload_description: &'static str,
    /// The system's mutations.
    pub mutations: &'static [Mutation],
    /// The system's probes, without the [built-in](crate::iter_built_in_probes) ones.
    pub probes: &'static [Probe],
    /// The back end, or `None` for the kernel's own scheduler.
    pub backend: Option<&'static Backend>,
    /// Whether its nodes are unmodified programs, which can see read errors and short writes.
    pub uses_system_calls: bool,
    /// Whether its clients run a workload's requests. If not, the history is always empty.
    pub has_requests: bool,
    /// The kinds of fault that do not apply to its nodes.
    pub unsupported_faults: &'static [FaultKind],
    /// What runs its plans, if not the calling process.
    pub isolation: Option<Arc<dyn Isolation>>,
    create_application: Arc<ApplicationFactory>,
    custom_fault_generator: Option<FaultGeneratorEntry>,
}

impl Model {
    /// Pairs the system `S` with the workload `W`.
    pub fn new<S: System, W: Workload<S::Client>>() -> Model {
        let model = Model::from_factory(S::NAME, W::name(), |settings| {
            let workload = Rc::new(W::configure(&settings.table("workload"))?);
            let system = S::configure(&settings.table(S::NAME), workload.load())?;
            Ok(Rc::new(NativeApplication { system, workload }))
        });
        Model {
            workload_description: W::description(),
            mutations: S::MUTATIONS,
            probes: S::PROBES,
            ..model
        }
    }

    /// Creates a model with no mutations or probes, whose runs call `create_application`.
    pub fn from_factory(
        system: &'static str,
        workload: &'static str,
        create_application: impl Fn(&Settings) -> Result<Rc<dyn Application>, SettingError>
        + Send
        + Sync
        + 'static,
    ) -> Model {
        Model {
            system,
            workload,
            workload_description: "",
            mutations: &[],
            probes: &[],
            backend: None,
            uses_system_calls: false,
            has_requests: true,
            unsupported_faults: &[],
            isolation: None,
            create_application: Arc::new(create_application),
            custom_fault_generator: None,
        }
    }

    /// Makes `G` the default of `faults.mix`. The built-in generators remain available by name.
    pub fn set_fault_generator<G: FaultGenerator + Default>(&mut self) {
        self.custom_fault_generator = Some(FaultGeneratorEntry::new::<G>());
    }

    /// Returns the built-in probes, then the system's.
    pub fn iter_probes(&self) -> impl Iterator<Item = &'static Probe> + Clone + use<> {
        iter_built_in_probes().chain(self.probes)
    }

    /// Reads the settings of the system, the workload, the hardware and the faults.
    pub fn configure(&self, settings: &Settings) -> Result<ConfiguredModel, SettingError> {
        let application = (self.create_application)(settings)?;
        let (server_count, client_count) = (
            application.server_count(),
            application.generator().load().clients,
        );
        for (table, count, min) in [
            (
                self.system,
                server_count,
                u16::from(!self.uses_system_calls),
            ),
            ("workload", client_count, 0),
        ] {
            if !(min..=NodeId::LIMIT).contains(&count) {
                let problem = format!("needs {count} nodes, outside {min} to {}", NodeId::LIMIT);
                return Err(settings.error(table, problem));
            }
        }
        let config = RunConfig::read(settings, u64::from(server_count) + u64::from(client_count))?;
        let hardware = HardwareConfig::read(settings)?;

        let fault_settings = settings.table("faults");
        let node_counts = (server_count, client_count);
        let mut fault_context = FaultContext::read(
            &fault_settings,
            config.duration,
            node_counts,
            application.promise(),
            self.probes,
        )?;
        let (fault_generator, fault_generator_name) =
            configure_generator(&fault_settings, self.custom_fault_generator)?;
        let kinds = &mut fault_context.kinds;
        kinds.retain(|kind| fault_generator.supports_kind(*kind) && self.supports_fault(*kind));
        Ok(ConfiguredModel {
            model: self.clone(),
            application,
            config,
            hardware,
            fault_context,
            fault_generator,
            fault_generator_name,
        })
    }

    /// Runs `plan`.
    pub fn run(&self, plan: &Plan, options: RunOptions) -> Result<RunResult, PlanError> {
        self.run_with_checkers(plan, &[], options)
    }

    /// Runs `plan`, adding `checkers` to those of `options`.
    pub fn run_with_checkers(
        &self,
        plan: &Plan,
        checkers: &[CheckerEntry],
        options: RunOptions,
    ) -> Result<RunResult, PlanError> {
        let run_locally = |plan: &Plan, mut options: RunOptions| {
            let settings = Settings::new(plan.settings.clone());
            for entry in checkers {
                let checker = entry.configure(&settings)?;
                options.checkers.push((entry.name, checker));
            }
            self.configure(&settings)?.run(plan, options)
        };
        let Some(isolation) = &self.isolation else {
            return run_locally(plan, options);
        };
        let names = Vec::from_iter(checkers.iter().map(|entry| entry.name));
        let run = |plan: &Plan, options| run_locally(plan, options).map_err(|it| it.to_string());
        let outcome = isolation.run_plan(plan, options, &names, &run);
        let (result, cpu_time) = outcome.map_err(PlanError::Isolation)?;
        crate::workers::thread::add_delegated_cpu_time(cpu_time);
        Ok(result)
    }

    /// Returns whether a sweep that enables `kind` is inconclusive unless it takes effect. An
    /// unmodified program need not use the network or the disk, so only crashes are required of it.
    pub fn requires_fault(&self, kind: FaultKind) -> bool {
        !self.uses_system_calls || matches!(kind, FaultKind::Crash | FaultKind::PowerLoss)
    }

    fn supports_fault(&self, kind: FaultKind) -> bool {
        let unsupported = self
            .backend
            .map_or(&[][..], |backend| backend.unsupported_faults);
        !unsupported.contains(&kind)
            && !self.unsupported_faults.contains(&kind)
            && (self.uses_system_calls || !kind.needs_system_calls())
    }

    fn validate_fault(&self, fault: &Fault) -> Result<(), PlanError> {
        if !self.supports_fault(fault.kind()) {
            let backend_name = self.backend.map_or("kernel", |backend| backend.name);
            return Err(PlanError::UnsupportedFault(backend_name, fault.kind()));
        }
        if let Some(Trigger { probe, .. }) = &fault.trigger
            && probe != Trigger::RARE
            && !self.iter_probes().any(|declared| declared.name == probe)
        {
            return Err(PlanError::UnknownProbe(probe.clone()));
        }
        Ok(())
    }
}

/// A model whose settings have been read. It can run one plan.
pub struct ConfiguredModel {
    model: Model,
    application: Rc<dyn Application>,
    config: RunConfig,
    hardware: HardwareConfig,
    pub(crate) fault_context: FaultContext,
    fault_generator: Box<dyn FaultGenerator>,
    pub(crate) fault_generator_name: &'static str,
}

impl ConfiguredModel {
    /// Returns the number of servers.
    pub fn server_count(&self) -> u16 {
        self.application.server_count()
    }

    /// Returns the numbers of clients and keys.
    pub fn load(&self) -> Load {
        self.application.generator().load()
    }

    /// Returns the end of the fault phase.
    pub fn duration(&self) -> Duration {
        self.config.duration
    }

    /// Returns the enabled kinds of fault.
    pub fn fault_kinds(&self) -> &[FaultKind] {
        &self.fault_context.kinds
    }

    /// Generates the faults of `seed`.
    pub fn generate_faults(&self, seed: u64) -> Vec<Fault> {
        generate_faults(self.fault_generator.as_ref(), &self.fault_context, seed)
    }

    /// Runs `plan`, whose settings must be those that this model was configured with.
    pub fn run(self, plan: &Plan, options: RunOptions) -> Result<RunResult, PlanError> {
        let runtime = self.create_runtime(plan, &options)?;
        let controller = Rc::new(RefCell::new(self.create_controller(plan, &runtime)?));
        runtime.set_controller(controller.clone());
        runtime.control(|controls| {
            for branch in &plan.branches {
                controls.schedule_reseed(branch.at, branch.schedule_seed);
            }
        });
        let driver = DriverHandle {
            runtime: runtime.clone(),
            controller: Rc::clone(&controller),
        };
        let simulation = Rc::clone(&self.application).create_simulation(&runtime, driver);
        let engine: Box<dyn Engine> = match self.model.backend {
            Some(backend) => delegate_scheduling(&runtime, simulation, backend.create_scheduler),
            None => simulation,
        };
        let mut result = execute_run(&runtime, engine, &controller, &self.config, options);
        if !result.is_cancelled {
            self.application.measure(&result.run, &mut result.metrics);
            let series = self.application.generator().series(&result.run);
            result.run.samples.splice(..0, series);
        }
        Ok(result)
    }

    fn create_runtime(&self, plan: &Plan, options: &RunOptions) -> Result<Runtime, PlanError> {
        let mutation_names = Vec::from_iter(self.model.mutations.iter().map(|it| it.name));
        let find_mutation = |name: &String| {
            let index = mutation_names.iter().position(|declared| declared == name);
            index.ok_or_else(|| PlanError::UnknownMutation(name.clone()))
        };
        let probes = HARNESS_PROBES.iter().chain(self.model.probes);
        Ok(Runtime::new(RuntimeConfig {
            server_count: self.server_count(),
            client_count: self.load().clients,
            hardware: self.hardware.clone(),
            schedule_seed: plan.schedule_seed,
            choices: plan.choices.clone(),
            records_choices: options.record_choices,
            probe_names: probes.map(|probe| probe.name).collect(),
            enabled_mutation_index: plan.mutation.as_ref().map(find_mutation).transpose()?,
            mutation_names,
        }))
    }

    fn create_controller(
        &self,
        plan: &Plan,
        runtime: &Runtime,
    ) -> Result<RunController, PlanError> {
        plan.faults
            .iter()
            .try_for_each(|fault| self.model.validate_fault(fault))?;
        let promise = self.application.promise();
        let limits = InjectionLimits {
            end: self.config.get_fault_phase_end(),
            max_corrupted_disks: promise.damaged_disks,
        };
        let injector = FaultInjector::new(&plan.faults, runtime.get_probe_names(), limits);
        let driver =
            ClientDriver::new(self.application.generator(), self.config, &plan.operations)?;
        Ok(RunController::new(driver, injector, self.config, promise))
    }
}
