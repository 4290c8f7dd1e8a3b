//! A host thread or a wave.

use crate::frames::Stack;
use crate::plan::Activity;
use crate::thread_state::ThreadState;
use crate::{Change, Engine, Error, InferiorId, Result};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use wb_arch::{Architecture, HOST};
use wb_target::{Host, LaneMask, Signal, Stop, ThreadId, Wave};

/// The id that the user knows a thread by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ThreadKey {
    pub inferior: InferiorId,
    pub number: u64,
}

/// Something that a thread stopped for, and that has not been acted on.
pub(crate) enum Pending {
    Stop(Stop),
    Fork {
        child: Box<dyn Host>,
        vfork: bool,
    },
    /// A fork that a catchpoint has reported.
    CaughtFork {
        child: Box<dyn Host>,
        vfork: bool,
    },
    VforkDone,
    Exec,
}

pub struct Thread {
    pub key: ThreadKey,
    /// Its number among the threads of all inferiors.
    pub global: u64,
    pub id: ThreadId,
    pub wave: Option<Box<Wave>>,
    /// The lane that was last selected in it.
    pub lane: u32,
    pub given_name: Option<String>,
    pub lane_names: std::collections::BTreeMap<u32, String>,
    pub(crate) state: ThreadState,
    /// The user has seen or chosen it. Other waves are forgotten when they go on.
    pub(crate) noticed: bool,
    pub(crate) pending: Option<Pending>,
    /// Breakpoints at this pc have had their turn.
    pub(crate) seen_pc: Option<u64>,
    /// To be delivered when it goes on.
    pub(crate) signal: Option<Signal>,
    pub(crate) activity: Option<Activity>,
    /// How many inlined calls that start at the pc count as not yet entered.
    pub(crate) unentered_calls: usize,
    pub(crate) stack: RefCell<Option<Stack>>,
    /// It is known to be one of the GPU runtime's own threads.
    pub(crate) serves_gpu: bool,
    /// The address of a host thread's control block, which is its `pthread_t`.
    pub handle: u64,
}

impl Thread {
    pub(crate) fn new(key: ThreadKey, global: u64, id: ThreadId, wave: Option<Box<Wave>>) -> Self {
        Self {
            key,
            global,
            id,
            state: if wave.is_some() { ThreadState::Paused } else { ThreadState::Stopped },
            noticed: wave.is_none(),
            wave,
            lane: 0,
            given_name: None,
            lane_names: Default::default(),

            pending: None,
            seen_pc: None,
            signal: None,
            activity: None,
            unentered_calls: 0,
            stack: RefCell::new(None),
            serves_gpu: false,
            handle: 0,
        }
    }

    pub fn is_running(&self) -> bool {
        self.state.is_running()
    }

    /// Whether it stands still, which one that counts as running does while its stop is looked at.
    pub fn is_held(&self) -> bool {
        self.state.is_held()
    }

    pub fn is_wave(&self) -> bool {
        self.wave.is_some()
    }

    pub fn architecture(&self) -> &'static dyn Architecture {
        wb_arch::architecture(self.wave.as_ref().map_or(HOST.arch(), |wave| wave.arch))
    }

    /// Whether each lane has its own pc and registers.
    pub fn has_own_lanes(&self) -> bool {
        self.architecture().lanes_have_own_pc()
    }

    /// A wave's place in its dispatch, if that is known, and its size.
    pub fn placed(&self) -> Option<(wb_target::WavePlace, u32)> {
        self.wave.as_ref().and_then(|wave| Some((wave.place?, wave.size)))
    }

    pub fn pending_signal(&self) -> Option<Signal> {
        self.signal
    }

    /// The lanes that have a work-item; 1 for a host thread.
    pub fn used_lanes(&self) -> u32 {
        self.wave
            .as_ref()
            .map_or(1, |wave| wave.place.map_or(wave.size, |place| place.used_lanes(wave.size)))
    }

    pub(crate) fn forget_frames(&self) {
        self.stack.take();
    }

    /// As `Thread 0x7ffff7a5e740 (LWP 42)`, or a wave's ids, its group and its place in that.
    pub fn label(&self) -> String {
        match &self.wave {
            Some(wave) => {
                let index = wave.place.map_or("?".into(), |place| place.index_in_group.to_string());
                format!("{} {}/{index}", wb_arch::wave_labels(wave).0, group_position(wave))
            }
            None if self.handle == 0 => format!("process {}", self.id.0),
            None => format!("Thread {:#x} (LWP {})", self.handle, self.id.0),
        }
    }

    /// The wave's ids, the lane, and its work-item. A host thread has only its own label.
    pub fn lane_label(&self, lane: u32) -> String {
        let Some(wave) = &self.wave else { return self.label() };
        let item = wave.place.map(|place| place.work_item(wave.size, lane).thread_index);
        format!(
            "{}/{lane} {}[{}]",
            wb_arch::wave_labels(wave).1,
            group_position(wave),
            coordinates(item)
        )
    }
}

fn coordinates(position: Option<[u32; 3]>) -> String {
    position.map_or("?,?,?".into(), |[x, y, z]| format!("{x},{y},{z}"))
}

pub(crate) fn group_position(wave: &Wave) -> String {
    format!("({})", coordinates(wave.place.map(|place| place.group)))
}

/// A kernel's name as a thread's: bare, and no longer than the 16 characters that ROCgdb allows.
fn wave_name(kernel: &str) -> String {
    let mut depth = 0;
    let unnested = kernel.replace("(anonymous namespace)", "");
    let outside_templates = unnested.chars().take_while(|&c| c != '(').filter(|&c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0 && c != '>'
    });
    let qualified: String = outside_templates.collect();
    let name = qualified.rsplit([':', ' ']).next().unwrap_or_default();
    if name.chars().count() <= 16 {
        return name.to_owned();
    }
    let hash = name
        .bytes()
        .fold(0u32, |hash, byte| hash.wrapping_mul(67).wrapping_add(byte.into()).wrapping_sub(113));
    format!("{}-{:04x}", name.chars().take(11).collect::<String>(), (hash >> 16) ^ (hash & 0xffff))
}

impl Engine {
    /// The threads known so far, in order. [`Engine::refresh_waves`] brings the waves among them up
    /// to date.
    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.values()
    }

    pub fn threads_of(&self, inferior: InferiorId) -> impl Iterator<Item = &Thread> {
        self.threads
            .range(ThreadKey { inferior, number: 0 }..=ThreadKey { inferior, number: u64::MAX })
            .map(|(_, it)| it)
    }

    pub(crate) fn keys_of(&self, inferior: InferiorId) -> Vec<ThreadKey> {
        self.threads_of(inferior).map(|thread| thread.key).collect()
    }

    pub fn thread(&self, key: ThreadKey) -> Result<&Thread> {
        self.threads.get(&key).ok_or_else(|| {
            Error::of_kind(crate::ErrorKind::NotRunning, "The current thread has terminated.")
        })
    }

    pub fn thread_mut(&mut self, key: ThreadKey) -> Result<&mut Thread> {
        let thread = self.threads.get_mut(&key).ok_or_else(|| {
            Error::of_kind(crate::ErrorKind::NotRunning, "The current thread has terminated.")
        })?;
        thread.noticed = true;
        Ok(thread)
    }

    pub fn thread_name(&self, thread: &Thread) -> Option<String> {
        let inferior = self.inferiors.get(&thread.key.inferior)?;
        thread.given_name.clone().or_else(|| match &thread.wave {
            Some(wave) => inferior.code_name(wave.place?.kernel_entry).map(|name| wave_name(&name)),
            None => inferior.process.as_ref()?.host.thread_name(thread.id),
        })
    }

    /// `3`, or `2.3` once there are several inferiors.
    pub fn thread_id_text(&self, key: ThreadKey) -> String {
        if self.has_several_inferiors() {
            format!("{}.{}", key.inferior, key.number)
        } else {
            key.number.to_string()
        }
    }

    /// Whether there has been more than one thread, so that stops must say whose they are.
    pub fn has_had_several_threads(&self) -> bool {
        self.last_global_thread > 1
    }

    /// Takes the next `count` numbers, and gives the first of them, in the inferior and globally.
    pub(crate) fn reserve_thread_numbers(
        &mut self,
        inferior: InferiorId,
        count: u64,
    ) -> (u64, u64) {
        let take = |last: &mut u64| std::mem::replace(last, last.saturating_add(count)) + 1;
        let own =
            self.inferiors.get_mut(&inferior).map_or(0, |inferior| take(&mut inferior.last_thread));
        (own, take(&mut self.last_global_thread))
    }

    pub(crate) fn add_host_thread(
        &mut self,
        inferior: InferiorId,
        id: ThreadId,
        announce: bool,
    ) -> ThreadKey {
        let (number, global) = self.reserve_thread_numbers(inferior, 1);
        let key = ThreadKey { inferior, number };
        let mut thread = Thread::new(key, global, id, None);
        if let Ok(process) = self.process_mut(inferior) {
            process.host_threads.insert(id, key);
            thread.handle = process
                .host
                .read_register(id, HOST.thread_pointer())
                .map_or(0, |bytes| wb_target::little_endian(&bytes));
        }
        self.tell(Change::ThreadCreated { thread: key, global, label: thread.label(), announce });
        self.threads.insert(key, thread);
        key
    }

    /// A program's first thread has none until the C library has started.
    pub(crate) fn read_handle(&mut self, key: ThreadKey) {
        let (Some(thread), Some(inferior)) =
            (self.threads.get_mut(&key), self.inferiors.get(&key.inferior))
        else {
            return;
        };
        if let Some(Ok(pointer)) =
            inferior.host().map(|it| it.read_register(thread.id, HOST.thread_pointer()))
        {
            thread.handle = wb_target::little_endian(&pointer);
        }
    }

    pub(crate) fn remove_thread(&mut self, key: ThreadKey, announce: bool) -> Option<Thread> {
        let thread = self.threads.remove(&key)?;
        self.waiting.remove(&key);
        self.scheduler.set_has_command(key, false);
        self.halting.stop_awaiting(key);
        if let Ok(process) = self.process_mut(key.inferior) {
            match &mut process.gpu {
                Some(gpu) if thread.is_wave() => gpu.waves.remove(&thread.id),
                _ => process.host_threads.remove(&thread.id),
            };
        }
        if announce || !thread.is_wave() {
            self.tell(Change::ThreadExited {
                thread: key,
                global: thread.global,
                label: thread.label(),
                announce,
            });
        }
        if thread.noticed {
            self.exited_labels.insert(key, thread.label());
            self.delete_breakpoints_of_thread(key);
        }
        Some(thread)
    }

    /// What a thread that the user knew was called, while its process lives.
    pub fn label_of_exited(&self, key: ThreadKey) -> Option<&str> {
        self.exited_labels.get(&key).map(String::as_str)
    }

    /// Says that the innermost frames of these threads are about to be shown, so that waves can be
    /// read in one go.
    pub fn prefetch_frames(&self, keys: &[ThreadKey]) {
        for (inferior, gpu) in
            self.inferiors().filter_map(|inferior| Some((inferior.id, inferior.gpu()?)))
        {
            let threads = keys
                .iter()
                .filter(|key| key.inferior == inferior)
                .filter_map(|key| self.threads.get(key));
            let waves: Vec<&Thread> =
                threads.filter(|it| it.is_wave() && !it.is_running()).collect();
            if let Some(first) = waves.first() {
                let ids: Vec<ThreadId> = waves.iter().map(|wave| wave.id).collect();
                gpu.prefetch(&ids, &first.architecture().frame_registers());
            }
        }
    }

    /// Whether a lane's work-item has ended while others of its wave go on.
    pub fn lane_has_ended(&self, thread: &Thread, lane: u32) -> bool {
        let view = self.view(crate::Selection::of_lane(thread.key, lane)).ok();
        let live = view.and_then(|view| thread.architecture().live_lanes(&view));
        live.is_some_and(|live| live >> lane & 1 == 0)
    }

    /// The exec mask of a stopped wave; 1 for a host thread.
    pub fn active_lanes(&self, thread: &Thread) -> LaneMask {
        thread.wave.as_ref().map_or(1, |wave| wave.position.map_or(0, |(_, lanes)| lanes))
    }
}

#[cfg(test)]
mod tests {
    use super::wave_name;

    #[test]
    fn a_wave_is_named_for_its_bare_kernel() {
        assert_eq!(wave_name("void image::blur<float, a::b<3> >(float const*, float*)"), "blur");
        assert_eq!(wave_name("(anonymous namespace)::scan(int*)"), "scan");
        let long = wave_name("a_very_long_kernel_name");
        assert!(long.starts_with("a_very_long-") && long.len() == 16);
    }
}
