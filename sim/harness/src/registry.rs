//! The systems, workloads, checkers, back ends and scenarios that can be named.

use std::collections::BTreeMap;

use seedfall_contract::{Checker, SettingError, Settings, Visibility};
use seedfall_kernel::{Mutation, System, Workload};

use crate::error::matches_name;
use crate::faults::FaultGenerator;
use crate::scenario::build::build_all;
use crate::scenario::draft::{Draft, ScenarioSource, ScenarioSources};
use crate::scenario::mutations::list_definitions;
use crate::{
    Backend, EVENT_BUDGET, Error, KERNEL, Listing, Model, NO_HANG, NO_PANIC, Overrides, PROGRESS,
    Scenario, find_named,
};

/// The checks that apply to every run, whatever the scenario lists.
pub(crate) const BUILT_IN_CHECKERS: [&str; 4] = [PROGRESS, NO_PANIC, EVENT_BUDGET, NO_HANG];

const MADSIM_UNAVAILABLE: &str = "this build has no `madsim` back end. In seedfall's checkout, run the \
    same command as `cargo madsim ...`. Elsewhere, build with RUSTFLAGS=\"--cfg madsim\" and, unless the \
    command line does it for you, call `registry.backend(&seedfall::madsim::BACKEND)`";

/// Everything that a scenario or a command can name. Registering a name again replaces it.
#[derive(Clone, Default)]
pub struct Registry {
    models: Vec<Model>,
    checkers: Vec<CheckerEntry>,
    backends: Vec<&'static Backend>,
    program: Option<String>,
    /// Sets the custom fault generator of a model.
    set_fault_generator: Option<fn(&mut Model)>,
    pub(crate) sources: ScenarioSources,
    /// The back end that replaces those of scenarios and pins.
    pub(crate) backend_override: Option<&'static str>,
}

/// A type-erased checker.
#[derive(Clone, Copy)]
pub struct CheckerEntry {
    /// The name in scenarios and reports.
    pub name: &'static str,
    /// The guarantee that it checks.
    pub description: &'static str,
    /// What it reads.
    pub visibility: Visibility,
    factory: fn(&Settings) -> Result<Box<dyn Checker>, SettingError>,
}

impl CheckerEntry {
    /// Whether `key` is in the checker's settings table.
    pub(crate) fn owns_key(&self, key: &str) -> bool {
        key.split_once('.')
            .is_some_and(|(table, _)| table == self.name)
    }

    /// Creates the checker for one run, from its table of `settings`.
    pub fn configure(&self, settings: &Settings) -> Result<Box<dyn Checker>, SettingError> {
        (self.factory)(&settings.table(self.name))
    }
}

/// A mutation and the system that it applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MutationEntry {
    /// The system's name.
    pub system: &'static str,
    /// The mutation.
    pub mutation: Mutation,
}

impl MutationEntry {
    /// Returns the entries called `name`, one per system. It is an error if there is none.
    pub(crate) fn select(
        entries: &[MutationEntry],
        name: &str,
    ) -> Result<Vec<MutationEntry>, Error> {
        let name = find_named("mutation", name, entries, |it| it.mutation.name)?
            .mutation
            .name;
        Ok(entries
            .iter()
            .filter(|it| it.mutation.name == name)
            .copied()
            .collect())
    }

    pub(crate) fn applies_to(&self, scenario: &Scenario) -> bool {
        scenario.model.system == self.system
            && scenario
                .list_mutations()
                .any(|it| it.name == self.mutation.name)
    }
}

impl Registry {
    /// Returns an empty registry.
    pub fn new() -> Registry {
        Registry::default()
    }

    /// Registers a system with a workload that runs on it.
    pub fn model<S: System, W: Workload<S::Client>>(&mut self) -> &mut Registry {
        self.add_model(Model::new::<S, W>())
    }

    /// Registers an existing model, such as one that a back end built.
    pub fn add_model(&mut self, mut model: Model) -> &mut Registry {
        if let Some(set_fault_generator) = self.set_fault_generator {
            set_fault_generator(&mut model);
        }
        (self.models).retain(|it| (it.system, it.workload) != (model.system, model.workload));
        self.models.push(model);
        self
    }

    /// Makes `G` the default fault generator of every system, including those added later.
    pub fn fault_generator<G: FaultGenerator + Default>(&mut self) -> &mut Registry {
        self.set_fault_generator = Some(Model::set_fault_generator::<G>);
        self.models
            .iter_mut()
            .for_each(Model::set_fault_generator::<G>);
        self
    }

    /// Registers a checker.
    pub fn checker<C: Checker>(&mut self) -> &mut Registry {
        self.checkers.retain(|checker| checker.name != C::name());
        self.checkers.push(CheckerEntry {
            name: C::name(),
            description: C::description(),
            visibility: C::visibility(),
            factory: |settings| Ok(Box::new(C::configure(settings)?)),
        });
        self
    }

    /// Registers a scenario from its TOML text, which is parsed when the scenario is loaded.
    pub fn scenario(&mut self, name: &str, toml: &str) -> &mut Registry {
        (self.sources).insert(name.to_owned(), ScenarioSource::Toml(toml.to_owned()));
        self
    }

    /// Registers a back end that scenarios, pins and commands can name.
    pub fn backend(&mut self, backend: &'static Backend) -> &mut Registry {
        self.backends
            .retain(|existing| existing.name != backend.name);
        self.backends.push(backend);
        self
    }

    /// Runs every scenario and pin on the back end `name`, whichever they name themselves.
    pub fn override_backend(&mut self, name: &str) -> Result<&mut Registry, Error> {
        self.backend_override = Some(self.find_backend(name)?);
        Ok(self)
    }

    /// Sets the shell text that begins the command line's replay commands, such as
    /// `cargo run --example register --`. It is not quoted.
    pub fn program(&mut self, command: &str) -> &mut Registry {
        self.program = Some(command.to_owned());
        self
    }

    /// The text given to [`Registry::program`].
    pub fn program_command(&self) -> Option<&str> {
        self.program.as_deref()
    }

    /// The registered models.
    pub fn models(&self) -> &[Model] {
        &self.models
    }

    /// The registered checkers.
    pub fn checkers(&self) -> &[CheckerEntry] {
        &self.checkers
    }

    /// Lists the registered scenarios, in order of name.
    pub fn list_scenarios(&self) -> Result<Vec<Listing>, Error> {
        let names = self.sources.keys();
        names
            .map(|name| Ok(Draft::resolve(&self.sources, name)?.listing))
            .collect()
    }

    /// Lists the mutations of every system and every test scenario.
    pub fn list_mutations(&self) -> Result<Vec<MutationEntry>, Error> {
        self.list_mutations_of(&Draft::resolve_all(&self.sources, &[])?)
    }

    /// Loads a scenario by name or path, optionally followed by `:variant`.
    pub fn load(&self, reference: &str, overrides: &Overrides) -> Result<Scenario, Error> {
        let draft = Draft::resolve(&self.sources, reference)?;
        Ok(build_all(self, vec![draft], overrides)?.remove(0))
    }

    /// Loads each of `references` or, if there are none, every test scenario that has the mutation
    /// of `overrides`. An assignment applies to the scenarios that have its key, and one must.
    pub fn load_all(
        &self,
        references: &[String],
        overrides: &Overrides,
    ) -> Result<Vec<Scenario>, Error> {
        let mut drafts = Draft::resolve_all(&self.sources, references)?;
        if let (Some(name), []) = (&overrides.mutation, references) {
            let entries = MutationEntry::select(&self.list_mutations_of(&drafts)?, name)?;
            drafts.retain(|draft| self.has_any_mutation(draft, &entries));
        }
        build_all(self, drafts, overrides)
    }

    /// Loads each variant of a scenario, or the scenario itself if it has none.
    pub fn load_variants(
        &self,
        reference: &str,
        overrides: &Overrides,
    ) -> Result<Vec<Scenario>, Error> {
        let draft = Draft::resolve(&self.sources, reference)?;
        let variants = draft
            .listing
            .variants
            .iter()
            .filter(|_| draft.variant.is_none());
        let mut drafts = variants
            .map(|name| draft.apply_variant(name))
            .collect::<Result<Vec<_>, _>>()?;
        if drafts.is_empty() {
            drafts.push(draft);
        }
        build_all(self, drafts, overrides)
    }

    /// Lists the mutations of every system, and those that `drafts` declare.
    pub(crate) fn list_mutations_of(&self, drafts: &[Draft]) -> Result<Vec<MutationEntry>, Error> {
        let systems = BTreeMap::from_iter(self.models.iter().map(|it| (it.system, it.mutations)));
        let mut entries = Vec::new();
        for (system, mutations) in systems {
            let mut mutations = mutations.to_vec();
            for draft in drafts.iter().filter(|it| it.matches_system(system)) {
                for definition in list_definitions(&draft.layer)? {
                    if mutations
                        .iter()
                        .all(|it| it.name != definition.mutation.name)
                    {
                        mutations.push(definition.mutation);
                    }
                }
            }
            entries.extend(
                mutations
                    .into_iter()
                    .map(|mutation| MutationEntry { system, mutation }),
            );
        }
        Ok(entries)
    }

    /// Whether one of `entries` applies to `draft`. Drafts are filtered before they are built, so
    /// that an irrelevant scenario cannot reject the command's overrides.
    pub(crate) fn has_any_mutation(&self, draft: &Draft, entries: &[MutationEntry]) -> bool {
        // `list_mutations_of` has already reported an invalid definition.
        let declared = list_definitions(&draft.layer).unwrap_or_default();
        entries.iter().any(|MutationEntry { system, mutation }| {
            let mut models = self.models.iter().filter(|it| it.system == *system);
            draft.matches_system(system)
                && (models.any(|model| model.mutations.contains(mutation))
                    || declared.iter().any(|it| it.mutation.name == mutation.name))
        })
    }

    /// Finds a registered or built-in checker, and returns its canonical name.
    pub(crate) fn find_checker(&self, name: &str) -> Result<&'static str, Error> {
        let registered = self.checkers.iter().map(|checker| checker.name);
        find_named("checker", name, registered.chain(BUILT_IN_CHECKERS), |it| {
            it
        })
    }

    /// Finds a back end of this build, and returns its canonical name.
    pub(crate) fn find_backend(&self, name: &str) -> Result<&'static str, Error> {
        let of_models = self.models.iter().filter_map(|model| model.backend);
        let backends = self.backends.iter().copied().chain(of_models);
        let names = backends.map(|backend| backend.name).chain([KERNEL]);
        match find_named("back end", name, names, |name| name) {
            Err(_) if matches_name(name, "madsim") => Err(Error::new(MADSIM_UNAVAILABLE)),
            result => result,
        }
    }

    /// Moves `model` to the back end `name`. A model that was written for a back end cannot move.
    pub(crate) fn assign_backend(&self, mut model: Model, name: &str) -> Result<Model, Error> {
        let name = self.find_backend(name)?;
        match model.backend {
            None => model.backend = self.backends.iter().copied().find(|it| it.name == name),
            Some(required) if required.name == name => {}
            Some(required) => {
                let (system, required) = (model.system, required.name);
                return Err(Error::new(format!(
                    "`{system}` runs only on the `{required}` back end"
                )));
            }
        }
        Ok(model)
    }
}
