//! The two seams, over a [`Program`].

use crate::program::{GPU_CODE, MAIN_THREAD, News, Processor, Program};
use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::rc::Rc;
use wb_target::{
    Address, Agent, Apertures, Arch, Capabilities, CodeObject, CodeSource, Dispatch, Exit, Gpu,
    GpuBackend, GpuEvent, Host, HostAccess, HostBackend, HostEvent, Lane, Launch, Queue,
    RegisterId, RegisterInfo, Resume, Signal, StopReason, Target, TargetError, TargetResult,
    ThreadId, Trigger, Watch, WatchId, Wave, amdgpu, x86,
};

const ARCH: Arch = Arch::Amdgpu(0x90a);
/// Above any process's id.
pub const PID: u32 = 1 << 30;

#[derive(Clone)]
pub struct Scripted {
    program: Rc<RefCell<Program>>,
    is_gpu: bool,
    /// Always readable, so time passes whenever the debugger waits.
    notifier: Rc<File>,
    first_events: Vec<GpuEvent>,
}

fn unsupported<T>() -> TargetResult<T> {
    Err(TargetError::Unsupported("The script has no such thing.".into()))
}

/// An ELF file with nothing in it but the place of the kernel's code.
fn code_object() -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x01\x01\x40\x03\0\0\0\0\0\0\0".to_vec();
    let header = [(3, 2), (224, 2), (1, 4), (0, 8), (64, 8), (0, 8), (0x3f, 4)];
    let table_sizes = [(64, 2), (56, 2), (1, 2), (64, 2), (0, 2), (0, 2)];
    let segment = [(1, 4), (5, 4), (0, 8), (GPU_CODE, 8), (GPU_CODE, 8), (0, 8), (256, 8), (1, 8)];
    for (value, size) in header.into_iter().chain(table_sizes).chain(segment) {
        file.extend(&u64::to_le_bytes(value)[..size]);
    }
    file
}

impl Scripted {
    pub fn new(program: &Rc<RefCell<Program>>, is_gpu: bool) -> Self {
        Self {
            program: program.clone(),
            is_gpu,
            notifier: File::open("/dev/null").unwrap().into(),
            first_events: vec![GpuEvent::RuntimeStarted, GpuEvent::CodeObjectsChanged],
        }
    }

    fn processor(&self) -> RefMut<'_, Processor> {
        RefMut::map(self.program.borrow_mut(), |program| {
            if self.is_gpu { &mut program.gpu } else { &mut program.host }
        })
    }

    fn take_news(&self) -> Vec<News> {
        std::mem::take(&mut self.processor().arrived)
    }

    fn wave(&self, id: ThreadId) -> Wave {
        let gpu = self.processor();
        Wave {
            id,
            arch: ARCH,
            agent: 1,
            queue: 1,
            size: 64,
            apertures: Apertures { local_base: 0, private_base: 0, size: 0 },
            place: None,
            position: if gpu.is_running(id) { None } else { gpu.pc(id).map(|pc| (pc, 1)) },
        }
    }
}

impl Target for Scripted {
    fn read_memory(&self, _: Option<Lane>, address: Address, _: &mut [u8]) -> TargetResult<()> {
        Err(TargetError::Memory(address))
    }

    fn write_memory(&self, _: Option<Lane>, address: Address, _: &[u8]) -> TargetResult<()> {
        Err(TargetError::Memory(address))
    }

    fn registers(&self, _: ThreadId) -> Vec<RegisterInfo> {
        if self.is_gpu { amdgpu::registers(64, 40, 4, 0) } else { x86::registers() }
    }

    fn read_register(&self, thread: ThreadId, register: RegisterId) -> TargetResult<Vec<u8>> {
        let processor = self.processor();
        if processor.is_running(thread) {
            return Err(TargetError::Running);
        }
        let pc = processor.pc(thread).ok_or(TargetError::Exited)?;
        let value = if register == ARCH.pc_register() { pc } else { 1 };
        Ok(value.to_le_bytes().into())
    }

    fn write_register(&self, _: ThreadId, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        unsupported()
    }

    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        self.processor().breakpoints.insert(address, triggers.into());
        Ok(())
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.processor().breakpoints.remove(&address);
        Ok(())
    }

    fn set_watchpoint(&mut self, _: WatchId, _: &Watch) -> TargetResult<()> {
        unsupported()
    }

    fn remove_watchpoint(&mut self, _: WatchId) -> TargetResult<()> {
        unsupported()
    }

    fn resume(&mut self, threads: &[Resume]) -> TargetResult<()> {
        threads.iter().for_each(|request| self.processor().resume(request));
        Ok(())
    }

    fn stop(&mut self, threads: &[ThreadId]) -> TargetResult<()> {
        let mut processor = self.processor();
        for &id in threads {
            match processor.runners.get(&id) {
                Some(runner) if runner.is_stopped => {}
                Some(_) => processor.stop(id, StopReason::Requested),
                None if self.is_gpu => processor.end(id),
                None => {}
            }
        }
        Ok(())
    }
}

impl HostBackend for Scripted {
    fn launch(&mut self, _: &Launch) -> TargetResult<Box<dyn Host>> {
        unsupported()
    }

    fn attach(&mut self, _: u32) -> TargetResult<Box<dyn Host>> {
        Ok(Box::new(self.clone()))
    }

    fn notifier(&self) -> BorrowedFd<'_> {
        self.notifier.as_fd()
    }

    fn collect(&mut self) {
        self.program.borrow_mut().pass_time();
    }
}

impl Host for Scripted {
    fn pid(&self) -> u32 {
        PID
    }

    fn is_live(&self) -> bool {
        true
    }

    fn is_exiting(&self) -> bool {
        self.processor().runners.is_empty()
    }

    fn executable(&self) -> Option<PathBuf> {
        None
    }

    fn auxiliary_vector(&self) -> Vec<(u64, u64)> {
        Vec::new()
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.processor().runners.keys().copied().collect()
    }

    fn thread_name(&self, _: ThreadId) -> Option<String> {
        None
    }

    fn signal_info(&self, _: ThreadId) -> TargetResult<Vec<u8>> {
        unsupported()
    }

    fn set_signal_info(&self, _: ThreadId, _: &[u8]) -> TargetResult<()> {
        unsupported()
    }

    fn take_events(&mut self) -> Vec<HostEvent> {
        let event = |news| match news {
            News::Stopped(stop) => HostEvent::Stopped(stop),
            News::Ended(MAIN_THREAD) => HostEvent::Exited(Exit::Code(0)),
            News::Ended(id) => HostEvent::ThreadExited(id),
        };
        self.take_news().into_iter().map(event).collect()
    }

    fn save_registers(&self, _: ThreadId) -> TargetResult<Vec<u8>> {
        unsupported()
    }

    fn restore_registers(&self, _: ThreadId, _: &[u8]) -> TargetResult<()> {
        unsupported()
    }

    fn set_hardware_breakpoint(&mut self, _: u64, _: bool) -> TargetResult<()> {
        unsupported()
    }

    fn forget_breakpoint(&mut self, address: u64) {
        self.processor().breakpoints.remove(&address);
    }

    fn catch_syscalls(&mut self, _: bool) {}

    fn pass_signals(&mut self, _: &[Signal]) {}

    fn detach(&mut self, _: &[(ThreadId, Signal)]) -> TargetResult<()> {
        unsupported()
    }

    fn kill(&mut self) {
        self.processor().runners.clear();
    }
}

impl GpuBackend for Scripted {
    fn prepare_launch(
        &mut self,
        _: &std::path::Path,
        _: &mut BTreeMap<OsString, OsString>,
    ) -> TargetResult<()> {
        Ok(())
    }

    fn probe(&mut self, _: &mut dyn HostAccess) -> TargetResult<Option<Box<dyn Gpu>>> {
        Ok(Some(Box::new(self.clone())))
    }
}

impl Gpu for Scripted {
    fn capabilities(&self) -> Capabilities {
        Capabilities { stops_single_waves: true, ..Capabilities::default() }
    }

    fn version(&self) -> String {
        "scripted".into()
    }

    fn notifier(&self) -> Option<BorrowedFd<'_>> {
        Some(self.notifier.as_fd())
    }

    fn take_events(&mut self, _: &mut dyn HostAccess) -> TargetResult<Vec<GpuEvent>> {
        let mut events = std::mem::take(&mut self.first_events);
        events.extend(self.take_news().into_iter().map(|news| match news {
            News::Stopped(stop) => GpuEvent::WaveStopped(self.wave(stop.thread).into(), stop),
            News::Ended(id) => GpuEvent::WaveExited(id),
        }));
        Ok(events)
    }

    fn host_breakpoint_hit(&mut self, _: u64, _: &mut dyn HostAccess) -> TargetResult<()> {
        unsupported()
    }

    fn pause(&mut self) -> TargetResult<()> {
        let mut gpu = self.processor();
        gpu.paused_but_for = Some(BTreeSet::new());
        gpu.runners.values_mut().for_each(|wave| wave.is_stepping = false);
        gpu.deliver_all();
        Ok(())
    }

    fn unpause(&mut self) -> TargetResult<()> {
        self.processor().paused_but_for = None;
        Ok(())
    }

    fn code_objects(&self, _: &dyn HostAccess) -> TargetResult<Vec<CodeObject>> {
        let source = CodeSource::Bytes(code_object());
        Ok(vec![CodeObject { uri: "memory://kernel".into(), load_bias: 0, source }])
    }

    fn agents(&self) -> TargetResult<Vec<Agent>> {
        Ok(Vec::new())
    }

    fn queues(&self) -> TargetResult<Vec<Queue>> {
        Ok(Vec::new())
    }

    fn dispatches(&self) -> TargetResult<Vec<Dispatch>> {
        Ok(Vec::new())
    }

    fn waves(&self) -> TargetResult<Vec<Wave>> {
        Ok(self.threads().into_iter().map(|id| self.wave(id)).collect())
    }

    fn set_precise_memory(&mut self, _: bool) -> TargetResult<()> {
        unsupported()
    }

    fn set_precise_alu_exceptions(&mut self, _: bool) -> TargetResult<()> {
        unsupported()
    }

    fn detach(&mut self, _: &mut dyn HostAccess) -> TargetResult<()> {
        unsupported()
    }
}
