//! A host back end that is the local one until it is connected to a stub.

use crate::failure;
use crate::host::RemoteHost;
use crate::remote::Remote;
use crate::stub::Stub;
use rustix::event::epoll;
use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use wb_target::{Connection, Host, HostBackend, Launch, TargetError, TargetResult};

pub struct WithRemote<Local> {
    local: Local,
    connected: Option<Connected>,
}

struct Connected {
    address: String,
    remote: Rc<RefCell<Remote>>,
    timer: Rc<OwnedFd>,
    /// Watches the socket, the timer and the local back end.
    notifier: OwnedFd,
}

fn to_hex(text: impl AsRef<OsStr>) -> String {
    hex::encode(text.as_ref().as_bytes())
}

impl Connected {
    fn new(address: &str, stub: Stub, is_extended: bool, local: BorrowedFd) -> io::Result<Self> {
        let timer = Rc::new(timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
        )?);
        let notifier = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for source in [local, timer.as_fd(), stub.packets.as_fd()] {
            epoll::add(&notifier, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        let remote = Rc::new(RefCell::new(Remote::new(stub, is_extended, Rc::clone(&timer))));
        Ok(Self { address: address.into(), remote, timer, notifier })
    }

    fn is_open(&self) -> bool {
        self.remote.borrow().stub.broken.is_none()
    }

    fn adopt(&self, request: &str) -> TargetResult<Option<Box<dyn Host>>> {
        let process = self.remote.borrow_mut().adopt(request)?;
        Ok(process.map(|process| RemoteHost::boxed(&self.remote, process)))
    }

    /// The program gets the stub's own environment, with the user's changes.
    fn prepare(&self, launch: &Launch) -> TargetResult<()> {
        let mut remote = self.remote.borrow_mut();
        remote.halt()?;
        let stub = &mut remote.stub;
        stub.ask(&format!("QDisableRandomization:{}", u8::from(launch.disable_randomization)))?;
        stub.ask(&format!("QStartupWithShell:{}", u8::from(launch.through_shell)))?;
        stub.ask("QEnvironmentReset")?;
        for (name, value) in &launch.environment {
            if std::env::var_os(name).as_ref() != Some(value) {
                let request = format!("QEnvironmentHexEncoded:{}3d{}", to_hex(name), to_hex(value));
                stub.order(&request, "set a variable")?;
            }
        }
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| !launch.environment.contains_key(name))
        {
            stub.order(&format!("QEnvironmentUnset:{}", to_hex(name)), "unset a variable")?;
        }
        match &launch.directory {
            Some(path) => {
                stub.order(&format!("QSetWorkingDir:{}", to_hex(path)), "change directory")
            }
            None => stub.ask("QSetWorkingDir:").map(drop),
        }
    }

    fn launch(&self, launch: &Launch) -> TargetResult<Box<dyn Host>> {
        let words = shlex::split(&launch.arguments)
            .ok_or_else(|| failure("The program's arguments have an unmatched quote."))?;
        let redirects = launch
            .arguments
            .split(' ')
            .any(|word| word.trim_start_matches(['1', '2']).starts_with(['<', '>']));
        if redirects || !launch.wrapper.is_empty() || launch.terminal.is_some() {
            let message =
                "A remote program can have no redirection, wrapper or terminal from here.";
            return Err(TargetError::Unsupported(message.into()));
        }
        self.prepare(launch)?;
        let arguments: String =
            words.iter().map(|word| format!(";{}", to_hex(wb_sys::text::to_os(word)))).collect();
        let started = self.adopt(&format!("vRun;{}{arguments}", to_hex(&launch.program)));
        let program = launch.program.display();
        let advice = format!(
            "Running \"{program}\" on the remote target failed; try \"set remote exec-file\"."
        );
        started
            .map_err(|error| failure(format!("{error}\n{advice}")))?
            .ok_or_else(|| failure(advice))
    }
}

impl<Local> WithRemote<Local> {
    pub fn new(local: Local) -> Self {
        Self { local, connected: None }
    }

    fn open(&self) -> Option<&Connected> {
        self.connected.as_ref().filter(|connected| connected.is_open())
    }
}

impl<Local: HostBackend> HostBackend for WithRemote<Local> {
    fn launch(&mut self, launch: &Launch) -> TargetResult<Box<dyn Host>> {
        match self.open() {
            Some(connected) => connected.launch(launch),
            None => self.local.launch(launch),
        }
    }

    fn attach(&mut self, pid: u32) -> TargetResult<Box<dyn Host>> {
        let Some(connected) = self.open() else { return self.local.attach(pid) };
        let refusal = format!("Attaching to remote process {pid} failed.");
        let attached = connected.adopt(&format!("vAttach;{pid:x}"));
        attached
            .map_err(|error| failure(format!("{refusal} {error}")))?
            .ok_or_else(|| failure(refusal))
    }

    fn notifier(&self) -> BorrowedFd<'_> {
        self.connected.as_ref().map_or_else(|| self.local.notifier(), |it| it.notifier.as_fd())
    }

    fn collect(&mut self) {
        self.local.collect();
        if let Some(connected) = &self.connected {
            _ = rustix::io::read(&connected.timer, &mut [0; 8]);
            connected.remote.borrow_mut().collect();
        }
        self.connected.take_if(|connected| !connected.is_open());
    }

    fn connect(&mut self, address: &str, is_extended: bool) -> TargetResult<Option<Box<dyn Host>>> {
        let mut stub = Stub::open(address)?;
        if is_extended {
            stub.order("!", "start and attach to programs")?;
        }
        let connected = Connected::new(address, stub, is_extended, self.local.notifier())?;
        let host = connected.adopt("?")?;
        if host.is_none() && !is_extended {
            return Err(failure("The target is not running (try extended-remote?)"));
        }
        self.connected = Some(connected);
        Ok(host)
    }

    fn connection(&self) -> Option<Connection> {
        let connected = self.open()?;
        Some(Connection {
            address: connected.address.clone(),
            is_extended: connected.remote.borrow().is_extended,
        })
    }

    fn disconnect(&mut self) {
        if let Some(connected) = self.connected.take() {
            connected.remote.borrow_mut().disconnect();
        }
    }

    fn monitor(&mut self, command: &str) -> TargetResult<String> {
        let Some(connected) = self.open() else { return self.local.monitor(command) };
        let mut remote = connected.remote.borrow_mut();
        remote.halt()?;
        remote.stub.monitor(command)
    }
}
