//! The verdict of the built-in liveness check, `progress`.

use seedfall_contract::{Operation, Phase, Stage, Time, Verdict, Violation};

use super::config::RunConfig;
use super::controller::RunController;

/// The maximum number of operations in a witness.
const MAX_WITNESS_OPERATIONS: usize = 8;

/// Returns the verdict, or `None` if the run ended early or has no clients.
pub(super) fn check_liveness(
    controller: &RunController,
    config: &RunConfig,
    now: Time,
) -> Option<Verdict> {
    match controller.stage {
        Stage::Completed if controller.driver.client_count() > 0 => Some(Verdict::Held {
            judged: controller.completed_after_healing_count,
            unit: "operations after healing",
        }),
        Stage::TimedOut => Some(Verdict::Violated(report_timeout(controller, config, now))),
        _ => None,
    }
}

fn report_timeout(controller: &RunController, config: &RunConfig, now: Time) -> Violation {
    let history = &controller.driver.history;
    let (kind, problem) = match history.last().map(|operation| operation.phase) {
        Some(Phase::Setup) => ("setup-never-succeeds", "a setup request did not succeed"),
        Some(Phase::Closing) => (
            "no-progress",
            "a request made after healing did not succeed",
        ),
        _ => (
            "operation-never-ends",
            "operations stayed open after healing",
        ),
    };
    let mut violation =
        Violation::new(kind, format!("{problem} in {:?}", config.liveness_timeout)).with_time(now);
    let operations = find_last_failed_attempt(history).into_iter();
    for index in operations
        .chain(controller.driver.iter_open_operations())
        .take(MAX_WITNESS_OPERATIONS)
    {
        let Operation {
            client,
            request,
            invoked,
            completed,
            outcome,
            ..
        } = &history[index];
        let state = match completed {
            Some(_) => format!("ended {outcome}"),
            None => "is still open".to_owned(),
        };
        let line = format!(
            "op {index} of {client}, {request}, began at {} and {state}",
            invoked.time
        );
        violation = violation
            .with_detail(line)
            .with_node(*client)
            .involving(index);
    }
    let active_faults = controller.injector.describe_active_faults(now).into_iter();
    active_faults.fold(violation, |violation, fault| {
        violation.with_detail(format!("active fault: {fault}"))
    })
}

/// Returns the index of the latest completed attempt at a setup request or final request, if it
/// failed. Its error explains why the retries do not succeed.
fn find_last_failed_attempt(history: &[Operation]) -> Option<usize> {
    // The last operation may be an open retry.
    let mut last_two = history.iter().enumerate().rev().take(2);
    let (index, attempt) =
        last_two.find(|(_, it)| it.phase != Phase::Main && it.completed.is_some())?;
    attempt.output().is_none().then_some(index)
}
