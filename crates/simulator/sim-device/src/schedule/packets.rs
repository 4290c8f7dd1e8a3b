//! The command processor: serves the queues' packets, starting and retiring dispatches.

use wb_amdgpu_isa::Generation;
use wb_sim::{Dispatch, Launch};
use wb_target::amdgpu::is_runtime_kernel;
use wb_target::{AddressSpace, GpuEvent, WatchKind};

use super::blit::{self, Blit};
use super::shuffle::Shuffle;
use super::{Run, State};
use crate::Device;
use crate::queue::aql::{self, DispatchPacket, Progress};
use crate::queue::sdma::{CopyEngine, Touch};
use crate::queue::{Queue, QueueError, QueueKind};
use wb_simulated::journal::Entry;

/// So that a stream of small packets cannot keep the workers and the debugger from the lock.
const PACKETS_PER_POLL: usize = 64;

impl State {
    /// Whether any packet was served.
    pub(super) fn serve_queues(&mut self, device: &Device) -> bool {
        let mut queues = std::mem::take(&mut self.queues);
        let mut served = false;
        for (&id, queue) in &mut queues {
            for _ in 0..PACKETS_PER_POLL {
                if !queue.is_active() || self.waits_for_watchpoints() {
                    break;
                }
                match self.advance(device, id, queue) {
                    Ok(true) => served = true,
                    Ok(false) => break,
                    Err(error) => queue.fail(device, error),
                }
            }
        }
        self.queues = queues;
        served
    }

    fn advance(&mut self, device: &Device, id: u32, queue: &mut Queue) -> Result<bool, QueueError> {
        if queue.run.as_ref().is_some_and(|run| !run.is_finished()) {
            return Ok(false);
        }
        if !queue.watched.is_empty() {
            self.hold_for_watches(queue);
        } else if let Some(run) = queue.run.take() {
            if let (Some(journal), false) = (&device.journal, run.internal) {
                if let Some(checks) = &device.checks {
                    checks.write_omissions(device);
                }
                journal.add(Entry::End);
            }
            aql::retire(
                &device.memory,
                &mut queue.ring,
                run.packet.completion_signal,
                run.started,
            )?;
            self.keep_history(queue.debug_id, run);
        } else if queue.kind == QueueKind::Copy {
            return self.advance_copy(device, queue);
        } else {
            match aql::advance(&device.memory, &mut queue.ring)? {
                Progress::Idle => return Ok(false),
                Progress::Retired => {}
                Progress::CodeChanged => self.code_changed(),
                Progress::Dispatch(packet) => {
                    queue.run = Some(self.start(device, id, queue, packet)?)
                }
            }
        }
        Ok(true)
    }

    fn hold_for_watches(&mut self, queue: &mut Queue) {
        let mut hits = std::mem::take(&mut queue.watched);
        hits.sort();
        hits.dedup();
        queue.held = self.debugger.is_some();
        self.report(GpuEvent::WatchedByCopy(hits));
    }

    fn advance_copy(&mut self, device: &Device, queue: &mut Queue) -> Result<bool, QueueError> {
        let observers = self.observers_in(&device.memory);
        let touched = &mut |touch: Touch| {
            let hits = observers.watchpoints().iter().filter(|(_, watch)| {
                let unwatched = if touch.written { WatchKind::Read } else { WatchKind::Write };
                watch.address.space == AddressSpace::Global
                    && watch.kind != unwatched
                    && watch.address.offset < touch.address + touch.size
                    && touch.address < watch.address.offset.saturating_add(watch.length)
            });
            queue.watched.extend(hits.map(|(id, _)| *id));
        };
        let wide_rectangles = device.cards[queue.card].arch.generation() >= Generation::Gfx12;
        CopyEngine { memory: &device.memory, wide_rectangles, touched }.advance(&mut queue.ring)
    }

    fn start(
        &mut self,
        device: &Device,
        id: u32,
        queue: &Queue,
        packet: DispatchPacket,
    ) -> Result<Run, QueueError> {
        let launch = Launch {
            id: 0,
            kernel_object: packet.kernel_descriptor,
            kernel_arguments: packet.arguments,
            grid_size: packet.grid_size,
            group_size: packet.group_size,
            local_size: packet.local_size,
            private_size: packet.private_size,
            packet_address: packet.address,
            queue_address: queue.ring.read_pointer.wrapping_sub(aql::READ_INDEX_OFFSET),
            packet_id: packet.index,
            has_ecc: device.cards[queue.card].sram_ecc,
        };
        let arch = device.cards[queue.card].arch;
        let dispatch =
            Dispatch::new(arch, &device.memory.snapshot(), launch).map_err(QueueError::Launch)?;
        let descriptor = packet.kernel_descriptor;
        let internal = *self.internal_kernels.entry(descriptor).or_insert_with(|| {
            is_runtime_kernel(descriptor, |address, buffer| {
                device.memory.read(address, buffer).is_ok()
            })
        });
        // A card shows AMD's library every wave, and it is for the library's client to hide the
        // runtime's.
        let internal =
            internal && self.debugger.as_ref().is_none_or(|debugger| !debugger.is_library());
        if !internal && crate::settings::compares_native_code() {
            super::comparison::report(&dispatch, &device.memory.snapshot());
        }
        let mut run = Run::new(packet, dispatch, internal);
        self.debugger.iter().for_each(|debugger| debugger.number_run(&mut run));
        if internal && device.checks.is_none() {
            let kernel = run.dispatch.kernel_address();
            let look_up = || blit::signature(device, self.loader_state, kernel);
            let signature = || self.signatures.entry(kernel).or_insert_with(look_up).clone();
            run.blit = Blit::of(&run.dispatch, &device.memory.snapshot(), signature);
            run.parallel = run.blit.is_some();
        }
        if !internal {
            self.launches += 1;
            if let Some(checks) = &device.checks {
                checks.prepare(device, self.loader_state, id, &run.dispatch);
            }
            if let Some(journal) = &device.journal {
                journal.add(Entry::Launch { blocks: run.dispatch.group_count() });
            }
            run.launch_number = self.launches;
            run.shuffle = device.seed.map(|seed| Shuffle::new(seed, self.launches));
            self.begin_history(&mut run);
        }
        Ok(run)
    }
}
