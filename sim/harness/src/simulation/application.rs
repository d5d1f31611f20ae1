//! A configured system and workload, with their types erased.

use std::rc::Rc;

use seedfall_contract::Metrics;
use seedfall_kernel::{
    AnySimulation, AsyncNode, Context, Generator, Node, Promise, Run, Runtime, Simulation, System,
    Workload,
};

use super::controller::DriverHandle;

/// The servers and clients of one run. [`Model::new`](crate::Model::new) implements it for a
/// [`System`] and a [`Workload`]. Implement it to run nodes of another form.
pub trait Application {
    /// Returns the number of servers.
    fn server_count(&self) -> u16;

    /// Returns the system's fault tolerance.
    fn promise(&self) -> Promise;

    /// Returns the generator of the clients' requests.
    fn generator(&self) -> Rc<dyn Generator>;

    /// Adds the workload's and the system's measurements of `run` to `metrics`.
    fn measure(&self, run: &Run, metrics: &mut Metrics);

    /// Creates the event loop. Its client processes take their requests from `driver`.
    fn create_simulation(
        self: Rc<Self>,
        runtime: &Runtime,
        driver: DriverHandle,
    ) -> Box<dyn AnySimulation>;
}

/// A system that is written against the kernel's API, and its workload.
pub(super) struct NativeApplication<S, W> {
    pub system: S,
    pub workload: Rc<W>,
}

impl<S: System, W: Workload<S::Client>> NativeApplication<S, W> {
    /// Starts a client process, which runs one request in a new task on each signal.
    fn boot_client(
        &self,
        cx: &Context<S::Message>,
        driver: &DriverHandle,
    ) -> Box<dyn Node<S::Message>> {
        AsyncNode::boot_with_signal_handler(cx, |io| {
            let client = self.system.connect(io.clone());
            let session = Rc::new((
                Rc::clone(&self.workload),
                client,
                io.clone(),
                driver.clone(),
            ));
            let driver = driver.clone();
            move || {
                let (request, session) = (driver.invoke_operation(io.id()), Rc::clone(&session));
                io.spawn(async move {
                    let (workload, client, io, driver) = &*session;
                    let outcome = workload.apply(client, io, &request).await.into();
                    driver.complete_operation(io.id(), outcome);
                });
            }
        })
    }
}

impl<S: System, W: Workload<S::Client>> Application for NativeApplication<S, W> {
    fn server_count(&self) -> u16 {
        self.system.servers()
    }

    fn promise(&self) -> Promise {
        self.system.promise()
    }

    fn generator(&self) -> Rc<dyn Generator> {
        self.workload.clone()
    }

    fn measure(&self, run: &Run, metrics: &mut Metrics) {
        self.workload.measure(run, metrics);
        self.system.measure(run, metrics);
    }

    fn create_simulation(
        self: Rc<Self>,
        runtime: &Runtime,
        driver: DriverHandle,
    ) -> Box<dyn AnySimulation> {
        Box::new(Simulation::new(runtime, move |cx| {
            match cx.id().is_client() {
                true => self.boot_client(cx, &driver),
                false => self.system.boot(cx),
            }
        }))
    }
}
