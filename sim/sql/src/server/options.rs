//! The `postgres` table of a scenario.

use std::rc::Rc;
use std::time::Duration;

use seedfall_contract::{Ratio, SettingError, Settings};

use super::keyed::Statements;
use crate::error::Fallible;
use crate::plan::PlanContext;
use crate::schema::{Schema, TriggerAction};
use crate::syntax::definition_tree::FunctionStatement;
use crate::syntax::tree::{Command, Setting};
use crate::{Config, Engine, Isolation, Prepared, Serializability, prepare};

const ZERO: Duration = Duration::ZERO;
const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);
const MILLION: i64 = 1_000_000;

pub struct Options {
    pub engine: Config,
    pub schema: Prepared,
    pub watched: Rc<[String]>,
    pub keyed: Statements,
    pub cpu: Cpu,
    /// The most transactions open at once.
    pub connections: u32,
    pub idle_timeout: Duration,
    pub client_timeout: Duration,
    pub sample_every: Duration,
}

pub struct Cpu {
    pub cores: u32,
    pub step_cost: Duration,
    pub row_cost_ns: u64,
    pub lock_cost_ns: u64,
    pub latch_cost_ns: u64,
    /// How often a session is put aside between two steps, and for at most how long.
    pub stall_chance: Ratio,
    pub stall: Duration,
    /// Counted from the start of the process.
    pub slow_at: Duration,
    pub slow_for: Duration,
    pub slow_factor: u64,
}

/// Reads a setting that holds SQL, for a workload that takes its statements from a scenario.
pub fn sql_setting(
    settings: &Settings,
    key: &str,
    default: &str,
) -> Result<Prepared, SettingError> {
    prepare_setting(settings, key, &settings.text(key, default)?)
}

/// Prepares SQL that came from a setting, and refuses it unless it fits the scenario's schema.
pub fn prepare_setting(
    settings: &Settings,
    key: &str,
    sql: &str,
) -> Result<Prepared, SettingError> {
    let (_, mut schema) = schema(&settings.table("postgres"))?;
    read(settings, key, sql, &mut schema)
}

/// The scenario's definitions, and the schema that they make.
fn schema(settings: &Settings) -> Result<(Prepared, Rc<Schema>), SettingError> {
    let mut schema = Schema::empty();
    read(settings, "schema", Statements::CREATE, &mut schema)?;
    let definitions = read(
        settings,
        "schema",
        &settings.text("schema", "")?,
        &mut schema,
    )?;
    Ok((definitions, schema))
}

fn read(
    settings: &Settings,
    key: &str,
    text: &str,
    schema: &mut Rc<Schema>,
) -> Result<Prepared, SettingError> {
    let sql = prepare(text).map_err(|it| settings.error(key, format!("is refused: {it}")))?;
    rehearse(&sql, schema).map_err(|it| settings.error(key, format!("fails: {it}")))?;
    Ok(sql)
}

/// Applies the definitions of some SQL and plans the rest, the bodies of triggers too.
fn rehearse(sql: &Prepared, schema: &mut Rc<Schema>) -> Fallible<()> {
    let mut context = PlanContext {
        assumes_large_tables: true,
        ..PlanContext::default()
    };
    for statement in sql.statements() {
        match &statement.command {
            Command::Define(_) => {
                let applied = statement.apply_definition(schema, &context.search_path)?;
                applied.error.clone().map_or(Ok(()), Err)?;
                *schema = applied.schema.clone();
            }
            Command::Query(_) => drop(statement.get_plan(schema, &context)?),
            Command::Set {
                setting: Setting::SearchPath(path),
                ..
            } => context.search_path = path.clone(),
            Command::Invalid(error) => return Err(error.clone()),
            _ => {}
        }
    }
    for table in schema.all_tables() {
        let context = PlanContext {
            trigger_table: Some(table.id),
            search_path: None,
            ..context
        };
        for trigger in &table.triggers {
            let TriggerAction::Function(name) = &trigger.action else {
                continue;
            };
            // A statement under IF may suit only some of the tables that share the function.
            for statement in schema
                .get_function_body(name)
                .into_iter()
                .flat_map(|it| it.iter())
            {
                if let FunctionStatement::Query(query) | FunctionStatement::Assign(query) =
                    statement
                {
                    query.get_plan(schema, &context)?;
                }
            }
        }
    }
    Ok(())
}

impl Options {
    pub fn read(settings: &Settings) -> Result<Options, SettingError> {
        let watched = settings.text("watch", "")?;
        let watched = watched
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let options = Options {
            engine: engine(settings)?,
            schema: schema(settings)?.0,
            watched: watched.map(str::to_owned).collect(),
            keyed: Statements::new(),
            cpu: Cpu {
                cores: settings.integer("cores", 8, 1..=1024)?,
                step_cost: settings.duration(
                    "step_cost",
                    MILLISECOND / 100,
                    MILLISECOND / 1000..=SECOND,
                )?,
                row_cost_ns: settings.integer("row_cost_ns", 100, 0..=MILLION)?,
                lock_cost_ns: settings.integer("lock_cost_ns", 50, 0..=MILLION)?,
                latch_cost_ns: settings.integer("latch_cost_ns", 0, 0..=MILLION)?,
                stall_chance: settings.ratio("stall_chance", Ratio::percent(0), Ratio::ALL)?,
                stall: settings.duration("stall", MILLISECOND * 10, ZERO..=DAY)?,
                slow_at: settings.duration("slow_at", ZERO, ZERO..=DAY)?,
                slow_for: settings.duration("slow_for", ZERO, ZERO..=DAY)?,
                slow_factor: settings.integer("slow_factor", 10, 1..=10_000)?,
            },
            connections: settings.integer("connections", 100, 1..=MILLION)?,
            idle_timeout: settings.duration("idle_timeout", SECOND * 10, MILLISECOND * 10..=DAY)?,
            client_timeout: settings.duration("client_timeout", SECOND * 10, MILLISECOND..=DAY)?,
            sample_every: settings.duration("sample_every", ZERO, ZERO..=DAY)?,
        };
        options.check_schema(settings).map(|()| options)
    }

    fn check_schema(&self, settings: &Settings) -> Result<(), SettingError> {
        let mut engine = Engine::new(self.engine.clone());
        let session = engine.open();
        for sql in [&self.keyed.create, &self.schema] {
            engine.start(session, sql, &[]);
            if let Some(error) = engine.run(session).and_then(|it| it.error) {
                return Err(settings.error("schema", format!("fails: {error}")));
            }
        }
        if engine.status(session) != crate::TransactionStatus::Idle {
            return Err(settings.error("schema", "leaves a transaction open"));
        }
        let state = engine.state.borrow();
        match self
            .watched
            .iter()
            .find(|it| state.schema.find_table_by_label(it).is_none())
        {
            Some(name) => Err(settings.error(
                "watch",
                format!("names `{name}`, which is not a table of the schema"),
            )),
            None => Ok(()),
        }
    }
}

fn engine(settings: &Settings) -> Result<Config, SettingError> {
    let levels = [
        ("read-committed", Isolation::ReadCommitted),
        ("repeatable-read", Isolation::RepeatableRead),
        ("serializable", Isolation::Serializable),
    ];
    let methods = [
        ("ssi", Serializability::Ssi),
        ("predicate-locks", Serializability::PredicateLocks),
        ("index-range-locks", Serializability::IndexRangeLocks),
        ("serial", Serializability::Serial),
    ];
    let usual = Config::default();
    let count = |key, default: i32, least| settings.integer(key, default.into(), least..=MILLION);
    let size = |key, default: u32, least| settings.integer(key, default.into(), least..=10_000);
    Ok(Config {
        seed: usual.seed,
        isolation: settings.choice("isolation", &levels)?,
        serializability: settings.choice("serializability", &methods)?,
        deadlock_timeout: settings.duration(
            "deadlock_timeout",
            usual.deadlock_timeout,
            MILLISECOND..=DAY,
        )?,
        max_pred_locks_per_transaction: count(
            "max_pred_locks_per_transaction",
            usual.max_pred_locks_per_transaction,
            10,
        )?,
        max_pred_locks_per_relation: count(
            "max_pred_locks_per_relation",
            usual.max_pred_locks_per_relation,
            -MILLION,
        )?,
        max_pred_locks_per_page: count(
            "max_pred_locks_per_page",
            usual.max_pred_locks_per_page,
            0,
        )?,
        rows_per_page: size("rows_per_page", usual.rows_per_page, 1)?,
        keys_per_page: size("keys_per_page", usual.keys_per_page, 2)?,
        vacuum_threshold: size("vacuum_threshold", usual.vacuum_threshold, 1)?,
    })
}
