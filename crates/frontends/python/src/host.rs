//! What a running script has of the debugger.

use std::rc::Rc;
use wb_commands::console::Stream;
use wb_commands::{Debugger, Result};
use wb_engine::{Engine, EngineOwner, Evaluation, Selection};
use wb_expr::extension::Loan;
use wb_expr::{Context, PrintOptions, Value};
use wb_symbols::Program;

const READ_ONLY: &str = "This script can only read the program.";

enum Owner<'a> {
    Debugger(&'a mut Debugger),
    /// The engine has called the script itself, as it does to show a watched value.
    Engine(&'a mut Engine, Selection),
    /// The same while the engine is being read, as it is for an unwinder.
    Reader(&'a Engine, Selection),
}

pub struct Host<'a> {
    owner: Owner<'a>,
    /// Those of the command that is showing a value.
    options: Option<&'a PrintOptions>,
}

/// A value that a script holds.
pub struct Held {
    pub value: Value,
    home: Selection,
    /// It means something else in any other thread or lane.
    is_bound: bool,
}

impl<'a> Host<'a> {
    pub fn of(debugger: &'a mut Debugger) -> Self {
        Self { owner: Owner::Debugger(debugger), options: None }
    }

    /// For a script that is called in the middle of an evaluation.
    pub fn borrowed_from<T>(
        context: &dyn Context,
        work: impl FnOnce(&mut Host) -> Result<T>,
    ) -> Result<T> {
        let options = Some(context.options());
        let mut work = Some(work);
        let mut result = None;
        context.lend(&mut |owner, selection| {
            let (Some(work), Some(&selection)) = (work.take(), selection.downcast_ref()) else {
                return;
            };
            let owner = match owner {
                Loan::Whole(owner) if owner.is::<Debugger>() => {
                    let run =
                        |it: &mut Debugger| work(&mut Host { owner: Owner::Debugger(it), options });
                    result = owner.downcast_mut().map(|it: &mut Debugger| it.lend(selection, run));
                    return;
                }
                Loan::Whole(owner) => owner.downcast_mut().map(|it| Owner::Engine(it, selection)),
                Loan::ReadOnly(owner) => {
                    owner.downcast_ref().map(|it| Owner::Reader(it, selection))
                }
            };
            result = owner.map(|owner| work(&mut Host { owner, options }));
        });
        result.unwrap_or_else(|| bail!("Scripts cannot be run here."))
    }

    pub fn debugger(&mut self) -> Result<&mut Debugger> {
        match &mut self.owner {
            Owner::Debugger(debugger) => Ok(debugger),
            Owner::Engine(..) => bail!(
                "Commands and settings cannot be used here: the debugger is in the middle of a stop \
                 or of a call."
            ),
            Owner::Reader(..) => bail!("{READ_ONLY}"),
        }
    }

    pub fn engine(&self) -> &Engine {
        match &self.owner {
            Owner::Debugger(debugger) => debugger.session.engine(),
            Owner::Engine(engine, _) => engine,
            Owner::Reader(engine, _) => engine,
        }
    }

    /// For the changes that a script may make without the front end.
    pub fn engine_mut(&mut self) -> Result<&mut Engine> {
        match &mut self.owner {
            Owner::Debugger(debugger) => Ok(debugger.owned_engine_mut()),
            Owner::Engine(engine, _) => Ok(engine),
            Owner::Reader(..) => bail!("{READ_ONLY}"),
        }
    }

    pub fn selection(&self) -> Selection {
        match &self.owner {
            Owner::Debugger(debugger) => debugger.session.selection(),
            Owner::Engine(_, selection) | Owner::Reader(_, selection) => *selection,
        }
    }

    pub fn select(&mut self, selection: Selection) {
        match &mut self.owner {
            Owner::Debugger(debugger) => debugger.session.select(selection),
            Owner::Engine(_, own) | Owner::Reader(_, own) => *own = selection,
        }
    }

    /// The process that may have the terminal, because it runs in the foreground.
    pub fn terminal_owner(&self) -> Option<u32> {
        if matches!(&self.owner, Owner::Debugger(debugger) if !debugger.session.is_waiting()) {
            return None;
        }
        self.engine().terminal_owner(self.selection().inferior)
    }

    pub fn program(&self) -> Result<&Program> {
        Ok(&self.engine().inferior(self.selection().inferior)?.program)
    }

    pub fn print_options(&self) -> &PrintOptions {
        self.options.unwrap_or(&self.engine().values.options)
    }

    pub fn evaluation(&mut self, selection: Selection) -> Evaluation<'_> {
        match &mut self.owner {
            Owner::Debugger(debugger) => debugger.evaluation(selection),
            Owner::Engine(engine, _) => engine.evaluation(selection),
            Owner::Reader(engine, _) => engine.read_only_evaluation(selection),
        }
    }

    pub fn write(&mut self, stream: Stream, text: &str) {
        match &mut self.owner {
            Owner::Debugger(debugger) => debugger.output.write(stream, text),
            Owner::Engine(engine, _) => engine.print(text.to_owned()),
            Owner::Reader(..) => wb_commands::write_later(stream, text),
        }
    }

    /// Where a value's contents and what it points to are read.
    pub fn home_of(&self, held: &Held) -> Selection {
        let now = self.selection();
        let is_elsewhere = held.is_bound || held.home.inferior != now.inferior;
        if is_elsewhere && self.engine().inferior(held.home.inferior).is_ok() {
            held.home
        } else {
            now
        }
    }

    pub fn context_of(&mut self, held: &Held) -> Evaluation<'_> {
        self.evaluation(self.home_of(held))
    }

    /// Makes a value in a selection, for the script to keep.
    pub fn make(
        &mut self,
        home: Selection,
        make: impl FnOnce(&dyn Context) -> wb_expr::Result<Value>,
    ) -> Result<Rc<Held>> {
        // What comes from a wave that has ended must not be read in another.
        let is_gone = home.thread.is_some_and(|key| self.engine().thread(key).is_err());
        let context = self.evaluation(home);
        let value = make(&context)?;
        value.ty().complete_from(context.program());
        let value = value.active_variant(&context).unwrap_or(value);
        // Registers will soon hold something else. A failure is met again when it is used.
        let is_in_registers = value.location().is_some() && value.extent().is_none();
        if is_in_registers {
            _ = value.read(&context);
        }
        let is_bound = is_gone || is_in_registers || context.machine().arch().is_gpu();
        Ok(Rc::new(Held { value, home, is_bound }))
    }

    pub fn hold(&mut self, value: Value) -> Result<Rc<Held>> {
        self.make(self.selection(), |_| Ok(value))
    }

    /// Makes a value from another, in that one's thread and lane.
    pub fn derive(
        &mut self,
        held: &Held,
        make: impl FnOnce(&Value, &dyn Context) -> wb_expr::Result<Value>,
    ) -> Result<Rc<Held>> {
        self.make(self.home_of(held), |context| make(&held.value, context))
    }

    /// A script's value for use in another selection. It is read now if it could not be there.
    pub fn release(&mut self, held: &Held, to: Selection) -> Result<Value> {
        let home = self.home_of(held);
        let is_shared = held.value.address().is_some_and(|it| it.space == Default::default());
        let is_same_lane = (home.thread, home.lane) == (to.thread, to.lane);
        if home.inferior == to.inferior && (is_shared || is_same_lane) {
            return Ok(held.value.clone());
        }
        Ok(held.value.detached(&self.evaluation(home))?)
    }

    /// Where an operation on two values is done.
    pub fn common_home(&self, left: &Held, right: &Held) -> Selection {
        let is_literal = left.value.location().is_none() && left.value.ty().target().is_none();
        self.home_of(if is_literal { right } else { left })
    }
}
