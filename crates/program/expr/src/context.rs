//! What an expression is evaluated in.

use std::any::Any;

use wb_symbols::{
    Absence, Frame, Function, Language, LexicalScope, LoadedModule, Program, Variable,
};
use wb_target::{DeviceCall, Machine, RegisterId};

use crate::extension::Loan;
use crate::{Call, PrintOptions, Result, Store, Value};

/// The program, thread or lane, and frame that names refer to.
pub trait Context {
    fn program(&self) -> &Program;
    /// With no process, one that reads the program's files.
    fn machine(&self) -> &dyn Machine;
    /// The same machine, for reads that a watchpoint on the expression need not watch.
    fn unwatched_machine(&self) -> &dyn Machine {
        self.machine()
    }
    /// The selected frame; `None` without a stopped thread.
    fn frame(&self) -> Option<Frame>;
    fn store(&self) -> &Store;
    fn options(&self) -> &PrintOptions;

    /// Where names are looked up. To parse a breakpoint's condition, give [`Program::scope_at`] its
    /// address.
    fn scope(&self) -> LexicalScope {
        self.frame().map_or_else(|| self.program().default_scope(), |frame| frame.scope())
    }

    fn language(&self) -> Language {
        self.options().language.or_else(|| self.scope().language()).unwrap_or_default()
    }

    /// A convenience variable whose value the debugger works out, such as `_thread`; without the
    /// `$`.
    fn computed_variable(&self, _name: &str) -> Option<Value> {
        None
    }

    /// Stores the bytes of a computed variable that can be assigned to. `None` if `name` is not
    /// one.
    fn set_computed_variable(&self, _name: &str, _bytes: &[u8]) -> Option<Result<()>> {
        None
    }

    /// A convenience function beyond those of the expression language, such as `_gdb_setting`.
    fn convenience_function(&self, _name: &str, _arguments: &[Value]) -> Option<Result<Value>> {
        None
    }

    /// Where this thread has the byte at `offset` of a module's thread-local block.
    fn thread_local_address(&self, module: &LoadedModule, _offset: u64) -> Result<u64> {
        bail!(
            "Cannot find thread-local storage for {}: the program is not running",
            module.module.name()
        )
    }

    /// Runs a function of the program to its end, and returns the [`Call::RESULT_REGISTERS`] as it
    /// left them.
    fn call(&self, _call: &Call) -> Result<Vec<(RegisterId, Vec<u8>)>> {
        bail!("You can't do that without a process to debug.")
    }

    /// The private address at which [`DeviceCall::memory`] will lie.
    fn device_call_area(&self) -> Result<u64> {
        bail!("You can't do that without a process to debug.")
    }

    /// Runs a device function in the lane, and returns its first vector registers and the call's
    /// memory.
    fn call_device(&self, _call: &DeviceCall) -> Result<(Vec<u32>, Vec<u8>)> {
        bail!("You can't do that without a process to debug.")
    }

    /// Looks at the call of the routine that began an OpenMP region. `None` if it cannot be found.
    fn in_routine_of(
        &self,
        _region: &Function,
        _look: &dyn Fn(&dyn Context) -> Option<Value>,
    ) -> Option<Value> {
        None
    }

    /// Looks at the `kernel`'s frame in the first thread of the OpenMP team, which alone runs it.
    fn in_kernel_of_team(
        &self,
        _kernel: &Function,
        _look: &dyn Fn(&dyn Context) -> Option<Value>,
    ) -> Option<Value> {
        None
    }

    /// Whether the user has asked for long work to be given up.
    fn is_interrupted(&self) -> bool {
        false
    }

    fn warn(&self, _message: &str) {}

    /// Adds what a person should know about a value. `make` runs only if someone will see it.
    fn note(&self, _make: &dyn Fn() -> Option<String>) {}

    /// Of the copies that GPUs have of one variable, the one that this thread would use.
    fn copy_in_use(&self, copies: &[Variable]) -> std::result::Result<Variable, Absence> {
        copies.first().cloned().ok_or(Absence::OptimizedOut)
    }

    /// Lets a script's bridge use whatever holds the engine, and tells it the selection. Both are
    /// of types that only it and the engine know.
    fn lend(&self, _borrower: &mut dyn FnMut(Loan, &dyn Any)) {}

    /// Whether only the type of the result is wanted, so that nothing may be written or called.
    fn is_dry_run(&self) -> bool {
        false
    }
}

/// Another context with some of its parts replaced.
pub struct Overlay<'a> {
    pub base: &'a dyn Context,
    pub machine: Option<&'a dyn Machine>,
    pub unwatched: Option<&'a dyn Machine>,
    pub options: Option<&'a PrintOptions>,
    pub frame: Option<Frame>,
    pub scope: Option<LexicalScope>,
    pub dry_run: bool,
}

impl<'a> Overlay<'a> {
    pub fn new(base: &'a dyn Context) -> Self {
        Self {
            base,
            machine: None,
            unwatched: None,
            options: None,
            frame: None,
            scope: None,
            dry_run: base.is_dry_run(),
        }
    }

    pub fn with_options(base: &'a dyn Context, options: &'a PrintOptions) -> Self {
        Self { options: Some(options), ..Self::new(base) }
    }

    pub fn dry(base: &'a dyn Context) -> Self {
        Self { dry_run: true, ..Self::new(base) }
    }
}

impl Context for Overlay<'_> {
    fn program(&self) -> &Program {
        self.base.program()
    }

    fn machine(&self) -> &dyn Machine {
        self.machine.unwrap_or_else(|| self.base.machine())
    }

    fn unwatched_machine(&self) -> &dyn Machine {
        self.unwatched.or(self.machine).unwrap_or_else(|| self.base.unwatched_machine())
    }

    fn frame(&self) -> Option<Frame> {
        self.frame.clone().or_else(|| self.base.frame())
    }

    fn store(&self) -> &Store {
        self.base.store()
    }

    fn options(&self) -> &PrintOptions {
        self.options.unwrap_or_else(|| self.base.options())
    }

    fn scope(&self) -> LexicalScope {
        self.scope
            .clone()
            .or_else(|| self.frame.as_ref().map(Frame::scope))
            .unwrap_or_else(|| self.base.scope())
    }

    fn language(&self) -> Language {
        let replaced = self.scope.is_some() || self.frame.is_some();
        let own =
            self.options().language.or_else(|| replaced.then(|| self.scope().language()).flatten());
        own.unwrap_or_else(|| self.base.language())
    }

    fn computed_variable(&self, name: &str) -> Option<Value> {
        self.base.computed_variable(name)
    }

    fn set_computed_variable(&self, name: &str, bytes: &[u8]) -> Option<Result<()>> {
        self.base.set_computed_variable(name, bytes)
    }

    fn convenience_function(&self, name: &str, arguments: &[Value]) -> Option<Result<Value>> {
        self.base.convenience_function(name, arguments)
    }

    fn thread_local_address(&self, module: &LoadedModule, offset: u64) -> Result<u64> {
        self.base.thread_local_address(module, offset)
    }

    fn call(&self, call: &Call) -> Result<Vec<(RegisterId, Vec<u8>)>> {
        self.base.call(call)
    }

    fn device_call_area(&self) -> Result<u64> {
        self.base.device_call_area()
    }

    fn call_device(&self, call: &DeviceCall) -> Result<(Vec<u32>, Vec<u8>)> {
        self.base.call_device(call)
    }

    fn in_routine_of(
        &self,
        region: &Function,
        look: &dyn Fn(&dyn Context) -> Option<Value>,
    ) -> Option<Value> {
        self.base.in_routine_of(region, look)
    }

    fn in_kernel_of_team(
        &self,
        kernel: &Function,
        look: &dyn Fn(&dyn Context) -> Option<Value>,
    ) -> Option<Value> {
        self.base.in_kernel_of_team(kernel, look)
    }

    fn is_interrupted(&self) -> bool {
        self.base.is_interrupted()
    }

    fn warn(&self, message: &str) {
        if !self.dry_run {
            self.base.warn(message);
        }
    }

    fn note(&self, make: &dyn Fn() -> Option<String>) {
        if !self.dry_run {
            self.base.note(make);
        }
    }

    fn copy_in_use(&self, copies: &[Variable]) -> std::result::Result<Variable, Absence> {
        self.base.copy_in_use(copies)
    }

    fn lend(&self, borrower: &mut dyn FnMut(Loan, &dyn Any)) {
        self.base.lend(borrower);
    }

    fn is_dry_run(&self) -> bool {
        self.dry_run
    }
}
