//! No call of the API names a process, so it serves one at a time. This decides which.

use std::cell::{Cell, RefCell};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use wb_target::TargetResult;

use crate::api::Api;
use crate::{Source, process, refusal};

pub struct Holder {
    pub pid: u32,
    pub api: Rc<Api>,
    /// Where its copy of the library knows of the debugger.
    pub variables: Vec<u64>,
    /// It has begun to make a context. Until then it may be only a launcher that counts the cards.
    pub is_using_device: bool,
}

pub struct Turns {
    pub source: Source,
    holder: RefCell<Option<Holder>>,
    /// The process that the user has chosen.
    reserved: Cell<Option<u32>>,
    /// Names the connection, which must be new for each process: a child may have inherited the
    /// last one.
    session: Cell<u32>,
}

impl Turns {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            holder: RefCell::new(None),
            reserved: Cell::new(None),
            session: Cell::new(0),
        }
    }

    pub fn session(&self) -> u32 {
        self.session.get()
    }

    fn holder_pid(&self) -> Option<u32> {
        self.holder.borrow().as_ref().map(|holder| holder.pid)
    }

    pub fn reserve_for(&self, pid: u32) -> Option<u32> {
        self.reserved.set(Some(pid));
        self.holder_pid().filter(|&holder| holder != pid)
    }

    pub fn is_reserved_for(&self, pid: u32) -> bool {
        self.reserved.get() == Some(pid)
    }

    /// The process that the user has chosen, if it is another and is still there.
    fn rival_of(&self, pid: u32) -> Option<u32> {
        let exists = |other: u32| std::path::Path::new(&format!("/proc/{other}")).exists();
        self.reserved.get().filter(|&other| other != pid && exists(other))
    }

    pub fn is_free_for(&self, pid: u32) -> bool {
        self.holder_pid().or(self.rival_of(pid)).is_none()
    }

    /// Makes the API free for a process that is about to use a device, if no other does.
    pub fn free_for(&self, pid: u32) -> TargetResult<()> {
        let user = self.holder.borrow().as_ref().filter(|it| it.is_using_device).map(|it| it.pid);
        if let Some(other) = user.or(self.rival_of(pid)) {
            return Err(refusal(format!(
                "NVIDIA's debugger API serves one process at a time, and process {other} has it; \
                 to debug those of process {pid}, select its inferior and use \"cuda attach\""
            )));
        }
        if let Some(idle) = self.holder.take() {
            let memory = process::memory_of(idle.pid)?;
            idle.variables.iter().try_for_each(|&address| memory.write_all_at(&[0; 4], address))?;
            idle.api.finalise();
            self.session.update(|number| number + 1);
        }
        Ok(())
    }

    pub fn give_to(&self, holder: Holder) {
        self.holder.replace(Some(holder));
    }

    pub fn note_use_of_device(&self, pid: u32) {
        if let Some(holder) = self.holder.borrow_mut().as_mut().filter(|it| it.pid == pid) {
            holder.is_using_device = true;
        }
    }

    pub fn give_up(&self, pid: u32) {
        if self.holder.borrow_mut().take_if(|holder| holder.pid == pid).is_some() {
            self.session.update(|number| number + 1);
        }
    }
}
