//! The conversation: each request gets one response, and then come the events that it caused.

use crate::bodies::{Event, Exception};
use crate::breakpoints::{Asked, Set};
use crate::variables::Node;
use crate::{events, requests, wire};
use serde_json::json;
use std::collections::HashMap;
use std::rc::Rc;
use wb_commands::table::Table;
use wb_commands::{Debugger, Error, Result};
use wb_engine::Selection;

pub struct Adapter {
    pub debugger: Debugger,
    /// Frames and variables are known to the client by their index plus one, until the program next
    /// moves.
    pub frames: Vec<Selection>,
    pub nodes: Vec<(Selection, Node)>,
    /// The breakpoints that each kind of request last set, by what the client asked for.
    pub breakpoints: HashMap<Set, Vec<(Asked, u32)>>,
    /// The sources that have no file, known to the client by their index plus one.
    pub sources: Vec<wb_symbols::SourceFile>,
    /// What starts or shows the program, once the client has set its breakpoints.
    pub start: Option<crate::execution::Start>,
    pub configured: bool,
    /// What the last stop for a fault, a signal or a catchpoint was about.
    pub exception: Rc<std::cell::RefCell<Option<Exception>>>,
    /// Events to send after the response.
    pub afterwards: Vec<Event>,
    pub job: Option<crate::job::Job>,
    /// The value of `--gpu`, for a job's agents.
    pub gpu: Option<String>,
}

/// Talks the protocol on the standard streams until the client disconnects.
pub fn run(
    session: wb_session::Session,
    table: Table,
    gpu: Option<String>,
) -> std::io::Result<i32> {
    let (input, output) = wb_stdio::protocol_streams()?;
    wire::open(output);
    let relay = wb_stdio::Relay::start(|text| wire::output("stdout", text))?;
    let console = wire::DapConsole::new(input, session.engine().queued_interrupts())?;
    let mut debugger = Debugger::new(session, table, Box::new(console));
    let exception = Rc::default();
    debugger
        .interfaces
        .observers
        .push(Rc::new(events::Events { relay, exception: Rc::clone(&exception) }));
    debugger.options.confirm = false;
    debugger.options.thread_events = false;
    debugger.options.pending_breakpoints = Some(true);
    let (frames, nodes, breakpoints, sources, afterwards) = Default::default();
    let mut adapter = Adapter {
        debugger,
        frames,
        nodes,
        breakpoints,
        sources,
        start: None,
        configured: false,
        exception,
        afterwards,
        job: None,
        gpu,
    };
    while let Some(message) = adapter.next_message() {
        if !adapter.answer(&message) {
            break;
        }
    }
    adapter.debugger.shut_down(0);
    Ok(0)
}

impl AsMut<Debugger> for Adapter {
    fn as_mut(&mut self) -> &mut Debugger {
        &mut self.debugger
    }
}

impl Adapter {
    fn next_message(&mut self) -> Option<String> {
        if self.job.is_some() {
            return crate::job::next_message(self);
        }
        self.debugger.read_line("", true).ok()?
    }

    /// Says whether the conversation goes on.
    fn answer(&mut self, message: &str) -> bool {
        let request = wire::parse_request(message);
        let (sequence, command) = request
            .as_ref()
            .map_or((None, None), |it| (it["seq"].as_u64(), it["command"].as_str()));
        let reply = wb_commands::guarded(self, |adapter| match &request {
            Ok(request) => {
                requests::answer(adapter, command.unwrap_or_default(), &request["arguments"])
            }
            Err(error) => bail!("The message is not valid JSON: {error}"),
        });
        self.debugger.output.console().flush();
        let goes_on = !matches!(reply, Err(Error::Exit(_)));
        // The schema wants a number even where the request had none, and no client counts this far.
        let mut response = json!({
            "type": "response",
            "request_seq": sequence.unwrap_or(i32::MAX as u64),
            "command": command.unwrap_or_default(),
            "success": true,
        });
        match reply {
            Ok(body) => response["body"] = body,
            Err(Error::Exit(_)) => {}
            Err(error) => {
                response["success"] = false.into();
                response["message"] = error.to_string().into();
                response["body"] = json!({});
            }
        }
        wire::send(response);
        self.afterwards.drain(..).for_each(wire::event);
        goes_on
    }

    /// Runs one of the user's own command lines, and gives what it printed.
    pub fn command(&mut self, line: &str) -> Result<String> {
        let (text, result) = self.debugger.capture(|debugger| {
            debugger.run_lines(vec![line.to_owned()]).map_err(|(_, error)| error)
        });
        result.map(|()| wb_commands::style::plain(&text))
    }

    pub fn forget_handles(&mut self) {
        self.frames.clear();
        self.nodes.clear();
    }

    pub fn thread_selection(&self, id: u64) -> Result<Selection> {
        let Some(thread) =
            self.debugger.session.engine().threads().find(|thread| thread.global == id)
        else {
            bail!("There is no thread {id}.")
        };
        Ok(self.debugger.session.engine().selection_of(thread.key))
    }

    /// The frame that a request names, in the lane that its wave now has selected; or else the
    /// selected one.
    pub fn frame_selection(&self, id: Option<usize>) -> Result<Selection> {
        let Some(id) = id else {
            return Ok(self.debugger.session.selection());
        };
        let Some(&selection) = self.frames.get(id.wrapping_sub(1)) else {
            bail!("There is no frame {id}.")
        };
        Ok(selection.thread.map_or(selection, |key| Selection {
            frame: selection.frame,
            ..self.debugger.session.engine().selection_of(key)
        }))
    }
}
