//! The device's side of the checks. It follows the program's calls of the runtime, tells the
//! simulator's checks about blocks and launches, and finds what the host does wrong.

mod blocks;
mod calls;
mod code;
mod expressions;
mod graphs;
mod guards;
mod host;
mod launches;
mod pointers;
mod streams;

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use wb_sim::{Checker, Dispatch, Operation};
use wb_sim_preload::calls::CallMessage;
use wb_target::{FindingKinds, HostSignal, Omission};
use zerocopy::IntoBytes;

use crate::Device;
use code::Code;
use host::Host;
use launches::{Launch, Launches};
use wb_simulated::journal::Entry;

pub struct Checks {
    pub checker: Arc<Checker>,
    code: Arc<Code>,
    /// This is taken before the scheduler's lock, and the next one after it.
    host: Mutex<Host>,
    launches: Mutex<Launches>,
    /// Those that the journal has.
    omissions: Mutex<Vec<Omission>>,
}

impl Checks {
    pub fn from_environment() -> Result<Option<Checks>, String> {
        let Ok(list) = std::env::var(FindingKinds::VARIABLE) else { return Ok(None) };
        let kinds = FindingKinds::from_list(&list)
            .map_err(|word| format!("{} has the unknown kind {word:?}", FindingKinds::VARIABLE))?;
        let code = Arc::new(Code::default());
        let checker = Arc::new(Checker::new(kinds, Some(code.clone())));
        let host = Mutex::new(Host::new(&checker));
        Ok(Some(Checks {
            checker,
            code,
            host,
            launches: Mutex::default(),
            omissions: Mutex::default(),
        }))
    }

    /// Answers a [`CallMessage`].
    pub fn serve(
        &self,
        device: &'static Device,
        number: u8,
        bytes: &mut [u8],
    ) -> Result<(), Errno> {
        let mut message: CallMessage = crate::layout::read(bytes);
        self.host.lock().serve(device, self, number, &mut message)?;
        self.write_omissions(device);
        message.write_to_prefix(bytes).or(Err(Errno::INVAL))
    }

    /// Tells the journal what has newly gone unchecked.
    pub fn write_omissions(&self, device: &Device) {
        let Some(journal) = &device.journal else { return };
        if self.code.has_unplaced_array() {
            self.checker.note_omission(Omission::BoundsOfVariables);
        }
        let mut written = self.omissions.lock();
        for omission in Omission::ALL {
            if self.checker.has_omitted(omission) && !written.contains(&omission) {
                written.push(omission);
                journal.add(Entry::Omitted(omission));
            }
        }
    }

    /// One of the program's own dispatches is about to start. `loader_state` is the runtime's `r_debug`.
    pub fn prepare(&self, device: &Device, loader_state: u64, queue: u32, dispatch: &Dispatch) {
        let mut facts =
            self.code.facts_of(device, &self.checker, loader_state, dispatch.kernel_address());
        if let Some(launch) = self.launches.lock().launch_of(queue, dispatch.launch().packet_id) {
            let node = self.take_node(device, &launch, dispatch);
            facts.operation = Some(node.unwrap_or_else(|| Arc::clone(&launch.operation)));
        } else {
            self.checker.note_omission(Omission::OrderOfLaunches);
        }
        let has_arrays = dispatch.local_size() > 0 || dispatch.launch().private_size > 0;
        if has_arrays && !self.code.has_source(dispatch.kernel_address()) {
            self.checker.note_omission(Omission::BoundsOfVariables);
        }
        dispatch.set_facts(facts);
    }

    fn take_node(
        &self,
        device: &Device,
        launch: &Launch,
        dispatch: &Dispatch,
    ) -> Option<Arc<Operation>> {
        let mut nodes = launch.nodes.lock();
        if nodes.is_empty() {
            return None;
        }
        let (name, layout) = self.code.signature(dispatch.kernel_address())?;
        let mut passed = vec![0; layout.last().map_or(0, |last| last.end.min(1 << 16)) as usize];
        device.memory.read(dispatch.launch().kernel_arguments, &mut passed).ok()?;
        let index = nodes.iter().position(|(kernel, _)| kernel.matches(&name, &passed, &layout))?;
        Some(nodes.remove(index).1)
    }

    /// The driver has taken this memory back.
    pub fn forget(&self, range: Range<u64>) {
        self.code.forget(&range);
        self.host.lock().forget(&range);
        self.checker.forget(range);
    }

    pub fn examine_signal(&self, thread: u32, address: Option<u64>) -> HostSignal {
        self.host.lock().examine_signal(thread, address)
    }
}
