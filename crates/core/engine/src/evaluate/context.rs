//! The engine as the expression language sees it.

use super::owner::{Access, EngineOwner, Owned};
use crate::{Change, Engine, Selection, View};
use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use wb_expr::extension::{Effect, Loan};
use wb_expr::{Call, Context, PrintOptions, Store, Value};
use wb_symbols::{Absence, Frame, Function, LoadedModule, Program, Variable};
use wb_target::{
    Address, Apertures, Arch, Machine, RegisterId, RegisterInfo, TargetError, TargetResult,
    WorkItem,
};

/// It holds the engine exclusively, because an expression may call a function of the program.
pub struct Evaluation<'a> {
    engine: RefCell<Access<'a>>,
    pub(super) selection: Selection,
    program: Program,
    store: Rc<Store>,
    /// A copy, which a command may change for itself.
    pub options: PrintOptions,
    has_written: Cell<bool>,
    /// Gathered only for a command that will show them.
    notes: Option<RefCell<Vec<String>>>,
}

impl Engine {
    pub fn evaluation(&mut self, selection: Selection) -> Evaluation<'_> {
        Evaluation::through(self, selection)
    }

    /// It refuses to write to the program, and to call it.
    pub fn read_only_evaluation(&self, selection: Selection) -> Evaluation<'_> {
        Evaluation::new(Access::ReadOnly(self), selection)
    }
}

impl<'a> Evaluation<'a> {
    pub fn through(owner: &'a mut dyn EngineOwner, selection: Selection) -> Self {
        Self::new(Access::Whole(Owned(owner)), selection)
    }

    fn new(engine: Access<'a>, selection: Selection) -> Self {
        let program = engine
            .inferior(selection.inferior)
            .map(|inferior| inferior.program.clone())
            .unwrap_or_default();
        let store = Rc::clone(&engine.values.store);
        let options = engine.values.options.clone();
        Self {
            engine: RefCell::new(engine),
            selection,
            program,
            store,
            options,
            has_written: Cell::new(false),
            notes: None,
        }
    }

    fn engine_mut(&self) -> TargetResult<RefMut<'_, Engine>> {
        RefMut::filter_map(self.engine.borrow_mut(), Access::whole)
            .map_err(|_| TargetError::Unsupported("This script can only read the program.".into()))
    }

    fn notify(&self, effect: Effect) {
        if let Some(extension) = self.store.extension() {
            extension.notify(effect, self);
        }
    }

    /// From now on, keeps what a person should know about the values that are read.
    pub fn gather_notes(&mut self) {
        self.notes.get_or_insert_default();
    }

    pub fn take_notes(&self) -> Vec<String> {
        self.notes.as_ref().map(RefCell::take).unwrap_or_default()
    }

    fn look<T>(&self, look: impl FnOnce(View) -> TargetResult<T>) -> TargetResult<T> {
        look(self.engine.borrow().view(self.selection).map_err(|_| TargetError::Exited)?)
    }
}

impl Drop for Evaluation<'_> {
    fn drop(&mut self) {
        if self.has_written.get()
            && !std::thread::panicking()
            && let Some(engine) = self.engine.get_mut().whole()
        {
            engine.state_changed(self.selection);
        }
    }
}

impl Context for Evaluation<'_> {
    fn program(&self) -> &Program {
        &self.program
    }

    fn machine(&self) -> &dyn Machine {
        self
    }

    fn frame(&self) -> Option<Frame> {
        self.engine.borrow().frame(self.selection).ok()
    }

    fn scope(&self) -> wb_symbols::LexicalScope {
        let listed = || {
            let position = self.engine.borrow().values.listed.clone()?;
            Some(self.program.file_scope(position.file.name())?.at_line(position))
        };
        self.frame()
            .map(|frame| frame.scope())
            .or_else(listed)
            .unwrap_or_else(|| self.program.default_scope())
    }

    fn convenience_function(
        &self,
        name: &str,
        arguments: &[Value],
    ) -> Option<wb_expr::Result<Value>> {
        let settings = || self.engine.borrow().values.settings.clone();
        matches!(name, "_gdb_setting" | "_gdb_setting_str")
            .then(|| wb_expr::setting_value(name, arguments, &settings(), self))
    }

    fn store(&self) -> &Store {
        &self.store
    }

    fn options(&self) -> &PrintOptions {
        &self.options
    }

    fn computed_variable(&self, name: &str) -> Option<Value> {
        if name == "_exception" {
            let expression =
                self.engine_mut().ok()?.exception_expression(self.selection.thread?)?;
            let options =
                PrintOptions { language: Some(wb_symbols::Language::Cpp), ..self.options.clone() };
            return wb_expr::evaluate(&expression, &wb_expr::Overlay::with_options(self, &options))
                .ok();
        }
        self.engine.borrow().computed_variable(self.selection, name)
    }

    fn set_computed_variable(&self, name: &str, bytes: &[u8]) -> Option<wb_expr::Result<()>> {
        let outcome = (name == super::signal_info::NAME)
            .then(|| self.engine_mut().ok()?.set_signal_info(self.selection, bytes));
        Some(outcome??.map_err(Into::into))
    }

    fn thread_local_address(&self, module: &LoadedModule, offset: u64) -> wb_expr::Result<u64> {
        let engine = self.engine.borrow();
        let view = engine.view(self.selection).ok();
        let thread = view.and_then(|view| {
            Some((view.inferior, view.thread.filter(|thread| !thread.is_wave())?))
        });
        let no_thread = || {
            wb_expr::Error::Other("Cannot find thread-local storage without a host thread.".into())
        };
        let (inferior, thread) = thread.ok_or_else(no_thread)?;
        inferior
            .thread_local_block(thread.id, module)
            .map(|block| block + offset)
            .map_err(|it| wb_expr::Error::Other(it.to_string()))
    }

    fn call(&self, call: &Call) -> wb_expr::Result<Vec<(RegisterId, Vec<u8>)>> {
        self.engine_mut()?;
        self.notify(Effect::Calling(call.address));
        let outcome = self.engine_mut()?.call_function(self.selection, call);
        self.notify(Effect::Called(call.address));
        outcome.map_err(|error| wb_expr::Error::Other(error.to_string()))
    }

    fn device_call_area(&self) -> wb_expr::Result<u64> {
        self.engine_mut()?
            .device_call_area(self.selection)
            .map_err(|it| wb_expr::Error::Other(it.to_string()))
    }

    fn call_device(&self, call: &wb_target::DeviceCall) -> wb_expr::Result<(Vec<u32>, Vec<u8>)> {
        self.has_written.set(true);
        let outcome = self.engine_mut()?.call_device_function(self.selection, call);
        outcome.map_err(|error| wb_expr::Error::Other(error.to_string()))
    }

    fn note(&self, make: &dyn Fn() -> Option<String>) {
        let Some(notes) = &self.notes else { return };
        if let Some(note) = make().filter(|note| !notes.borrow().contains(note)) {
            notes.borrow_mut().push(note);
        }
    }

    fn copy_in_use(&self, copies: &[Variable]) -> Result<Variable, Absence> {
        let unknown = |_| Absence::because("each GPU has its own copy");
        let (copy, agent) =
            self.engine_mut().map_err(unknown)?.copy_in_use(self.selection, copies)?;
        self.note(&|| {
            Some(format!("each GPU has its own {}; this is that of agent {}.", copy.name(), agent?))
        });
        Ok(copy)
    }

    fn in_routine_of(
        &self,
        region: &Function,
        look: &dyn Fn(&dyn Context) -> Option<Value>,
    ) -> Option<Value> {
        let mut engine = self.engine_mut().ok()?;
        let routine = engine.routine_of(region, self.selection)?;
        look(&engine.evaluation(routine))
    }

    fn in_kernel_of_team(
        &self,
        kernel: &Function,
        look: &dyn Fn(&dyn Context) -> Option<Value>,
    ) -> Option<Value> {
        let mut engine = self.engine_mut().ok()?;
        let first = engine.kernel_of_team(kernel, self.selection)?;
        look(&engine.evaluation(first))
    }

    fn lend(&self, borrower: &mut dyn FnMut(Loan, &dyn Any)) {
        match &mut *self.engine.borrow_mut() {
            Access::Whole(owned) => borrower(Loan::Whole(owned.0), &self.selection),
            Access::ReadOnly(engine) => borrower(Loan::ReadOnly(*engine), &self.selection),
        }
    }

    fn is_interrupted(&self) -> bool {
        self.engine.borrow().take_interrupt()
    }

    fn warn(&self, message: &str) {
        if let Ok(mut engine) = self.engine_mut() {
            engine.warn(message);
        }
    }
}

impl Machine for Evaluation<'_> {
    fn arch(&self) -> Arch {
        self.look(|view| Ok(view.arch())).unwrap_or(wb_arch::HOST.arch())
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        self.look(|view| view.read_memory(address, buffer))
    }

    fn write_memory(&self, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.engine_mut()?;
        self.has_written.set(true);
        self.look(|view| view.write_memory(address, bytes))?;
        let written =
            Change::MemoryWritten { selection: self.selection, address, length: bytes.len() };
        self.engine_mut()?.tell(written);
        Ok(())
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.look(|view| view.read_register(register))
    }

    fn write_register(&self, register: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        self.engine_mut()?;
        self.has_written.set(true);
        self.look(|view| {
            view.write_register(register, bytes)
                .inspect(|()| view.thread.iter().for_each(|it| it.forget_frames()))
        })?;
        self.notify(Effect::WroteRegister(register));
        Ok(())
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        self.look(|view| Ok(view.registers())).unwrap_or_default()
    }

    fn lane(&self) -> u32 {
        self.selection.lane
    }

    fn wave_size(&self) -> u32 {
        self.look(|view| Ok(view.wave_size())).unwrap_or(1)
    }

    fn apertures(&self) -> Option<Apertures> {
        self.look(|view| Ok(view.apertures())).ok()?
    }

    fn work_item(&self) -> Option<WorkItem> {
        self.look(|view| Ok(view.work_item())).ok()?
    }

    fn kernel_entry(&self) -> Option<u64> {
        self.look(|view| Ok(view.kernel_entry())).ok()?
    }

    fn kernel_arguments(&self) -> Option<u64> {
        self.look(|view| Ok(view.kernel_arguments())).ok()?
    }
}
