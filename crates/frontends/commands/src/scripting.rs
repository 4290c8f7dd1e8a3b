//! The commands that scripts are made of: `define`, `if`, `while`, `source`, `alias` and the like.

use crate::arguments::{file_name, next_word, take_flags};
use crate::table::{Action, Class, CommandId, Complete, ROOT, Table};
use crate::{Debugger, Error, Result};
use std::rc::Rc;

const UNDOCUMENTED: &str = "User-defined.";

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table
        .add(
            "define",
            define,
            "Make a command from the lines that follow, up to \"end\".\nUsage: define NAME\nIn \
             them $arg0, $arg1... are its arguments and $argc their number.\nhook-NAME and \
             hookpost-NAME run before and after NAME; hook-stop runs at each stop.",
        )
        .once();
    table
        .add(
            "define-prefix",
            define_prefix,
            "Let a user-defined command have subcommands.\nUsage: define-prefix NAME",
        )
        .once();
    table
        .add(
            "document",
            document,
            "Give a user-defined command the help that follows, up to \"end\".\nUsage: document \
             NAME",
        )
        .once();
    table.add(
        "show user",
        show_user,
        "Show the lines of user-defined commands.\nUsage: show user [NAME]",
    );
    table
        .add(
            "if",
            run_if,
            "Run the following lines if an expression is true.\nUsage: if EXPR ... [else ...] end",
        )
        .once();
    table
        .add(
            "while",
            run_while,
            "Run the following lines while an expression is true.\nUsage: while EXPR ... end",
        )
        .once();
    table.add("loop_break", |_, _| Err(Error::LoopBreak), "Leave the innermost \"while\".");
    table.add(
        "loop_continue",
        |_, _| Err(Error::LoopContinue),
        "Start the next round of the innermost \"while\".",
    );
    table.add(
        "end",
        |_, _| bail!("This command cannot be used at the top level."),
        "End a list of commands.",
    );
    table
        .add(
            "source",
            source,
            "Run the commands in a file.\nUsage: source [-v] [-s] FILE\n-v shows each line as it \
             runs. A bare name, or with -s any, is also looked for in the source directories.",
        )
        .complete(Complete::File)
        .once();
    table
        .add(
            "alias",
            alias,
            "Give a command another name.\nUsage: alias [-a] [--] NAME = COMMAND [ARGUMENTS]",
        )
        .once();
    table.add(
        "interpreter-exec",
        interpreter_exec,
        "Run commands that are given as strings.\nUsage: interpreter-exec console \"COMMAND\"...",
    );
    table.add("dont-repeat", dont_repeat, "Keep an empty line from repeating the current command.");
    table.define(
        "stop",
        Action::Run(Rc::new(|_, _| Ok(()))),
        "Do nothing. It exists so that hook-stop can be defined.".into(),
    );
    table.add("guile", guile, "Not supported: the script is skipped, with a warning.").once();
}

impl Debugger {
    /// Whether the line starts a list that runs to its own `end`.
    fn opens_block(&self, line: &str) -> bool {
        self.table.resolve(line).is_ok_and(|(id, arguments)| match self.table[id].name.as_str() {
            "if" | "while" | "define" | "document" | "commands" => true,
            "python" | "guile" => arguments.is_empty(),
            _ => false,
        })
    }

    /// Whether what follows the line, up to `end`, is in another language.
    fn opens_text(&self, line: &str) -> bool {
        self.table.resolve(line).is_ok_and(|(id, arguments)| {
            matches!(self.table[id].name.as_str(), "python" | "guile") && arguments.is_empty()
        })
    }

    fn next_block_line(&mut self, depth: usize) -> Result<Option<String>> {
        if self.in_script() {
            return Ok(self.next_script_line());
        }
        let Some(mut line) = self.read_line(&format!("{:depth$}>", ""), false)? else {
            return Ok(None);
        };
        while line.ends_with('\\') {
            line.pop();
            line += &self.read_line("", false)?.unwrap_or_default();
        }
        Ok(Some(line))
    }

    /// Reads commands up to the `end` that matches, from the script or the console.
    pub fn read_block(&mut self, indent: usize) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        let mut depth = 0;
        while let Some(line) = self.next_block_line(indent + depth)? {
            let line = line.trim();
            match line {
                "if" | "while" | "define" => bail!("\"{line}\" command requires an argument."),
                "end" if depth == 0 => break,
                "end" => depth -= 1,
                _ if line.is_empty() || line.starts_with('#') => continue,
                _ if self.opens_text(line) => {
                    lines.push(line.to_owned());
                    lines.extend(self.read_indented_text(indent + depth + 1)?);
                    lines.push("end".into());
                    continue;
                }
                _ => depth += usize::from(self.opens_block(line)),
            }
            lines.push(line.to_owned());
        }
        Ok(lines)
    }

    /// Reads lines that are not commands, up to `end`.
    pub fn read_text(&mut self) -> Result<Vec<String>> {
        self.read_indented_text(0)
    }

    fn read_indented_text(&mut self, indent: usize) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        while let Some(line) = self.reading_text(|it| it.next_block_line(indent))? {
            if line.trim() == "end" {
                break;
            }
            lines.push(line);
        }
        Ok(lines)
    }

    /// Each line with its depth of nesting. `else` and `end` stand with the line that opened them.
    pub fn nest<'a>(&self, lines: &'a [String]) -> Vec<(usize, &'a str)> {
        let mut depth = 0usize;
        let mut is_text = false;
        let nested = lines.iter().map(|line| {
            if is_text && line != "end" {
                return (depth, line.as_str());
            }
            is_text = self.opens_text(line);
            depth = depth.saturating_sub(usize::from(line == "end"));
            let own = depth.saturating_sub(usize::from(line == "else"));
            depth += usize::from(self.opens_block(line));
            (own, line.as_str())
        });
        nested.collect()
    }

    fn run_block(&mut self, lines: &[String]) -> Result {
        self.run_lines(lines.to_vec()).map_err(|(_, error)| error)
    }
}

fn run_if(debugger: &mut Debugger, condition: &str) -> Result {
    if condition.is_empty() {
        bail!("\"if\" command requires an argument.");
    }
    let lines = debugger.read_block(1)?;
    let split = debugger.nest(&lines).iter().position(|line| *line == (0, "else"));
    let (then, otherwise) =
        split.map_or((&lines[..], &[][..]), |at| (&lines[..at], &lines[at + 1..]));
    let chosen = if debugger.truth(condition)? { then } else { otherwise };
    debugger.run_block(chosen)
}

fn run_while(debugger: &mut Debugger, condition: &str) -> Result {
    if condition.is_empty() {
        bail!("\"while\" command requires an argument.");
    }
    let lines = debugger.read_block(1)?;
    while debugger.truth(condition)? {
        debugger.check_interrupt()?;
        match debugger.run_block(&lines) {
            Ok(()) | Err(Error::LoopContinue) => {}
            Err(Error::LoopBreak) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The full name that a new command would have, with its prefix spelled out.
fn new_name(debugger: &Debugger, text: &str) -> Result<String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let Some((last, prefix)) = words.split_last() else {
        bail!("Argument required (name of command to define).")
    };
    if let Some(junk) = last.find(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)) {
        bail!("Junk in argument list: \"{}\"", &last[junk..]);
    }
    if prefix.is_empty() {
        return Ok((*last).to_owned());
    }
    let (parent, rest) = debugger.table.resolve(&prefix.join(" "))?;
    if !debugger.table[parent].is_prefix || !rest.is_empty() {
        bail!("\"{}\" is not a prefix command.", prefix.join(" "));
    }
    Ok(format!("{} {last}", debugger.table[parent].name))
}

fn user_command(debugger: &Debugger, name: &str) -> Option<CommandId> {
    debugger.table.exactly(name).filter(|&id| debugger.table[id].class == Class::UserDefined)
}

fn define(debugger: &mut Debugger, text: &str) -> Result {
    let name = new_name(debugger, text)?;
    let existing = debugger
        .table
        .exactly(&name)
        .map(|id| debugger.table[id].clone())
        .filter(|it| it.name == name);
    let mut help = UNDOCUMENTED.into();
    if let Some(existing) = existing {
        let name = name.rsplit(' ').next().unwrap_or(&name);
        let question = match existing.action {
            Action::Group if existing.class == Class::UserDefined => None,
            Action::Script(_) if existing.is_prefix => Some(format!(
                "Keeping subcommands of prefix command \"{name}\".\nRedefine command \"{name}\"? "
            )),
            Action::Script(_) => Some(format!("Redefine command \"{name}\"? ")),
            _ if existing.is_prefix => bail!("Cannot redefine built-in prefix command \"{name}\"."),
            _ => Some(format!("Really redefine built-in command \"{name}\"? ")),
        };
        if let Some(question) = question
            && (debugger.is_typed() || existing.class != Class::UserDefined)
            && !debugger.confirm(&question)?
        {
            bail!("Command \"{name}\" not redefined.");
        }
        if existing.class == Class::UserDefined {
            help = existing.help;
        }
    }
    let hooked = name.replacen("hookpost-", "", 1).replacen("hook-", "", 1);
    if hooked != name && debugger.table.exactly(&hooked).is_none() {
        warning!(debugger, "Your new `{name}' command does not hook any existing command.");
        if !debugger.confirm("Proceed? ")? {
            bail!("Not confirmed.");
        }
    }
    if debugger.is_typed() {
        say!(
            debugger,
            "Type commands for definition of \"{text}\".\nEnd with a line saying just \"end\"."
        );
    }
    let body = debugger.read_block(0)?;
    debugger.table.class = Class::UserDefined;
    debugger
        .table
        .define(&name, Action::Script(Rc::new(body)), help)
        .complete(Complete::Expression);
    Ok(())
}

fn define_prefix(debugger: &mut Debugger, text: &str) -> Result {
    let name = new_name(debugger, text)?;
    if debugger.table.exactly(&name).is_none() {
        debugger.table.class = Class::UserDefined;
        debugger.table.group(&name, UNDOCUMENTED);
    }
    let id =
        user_command(debugger, &name).ok_or_else(|| error!("Command \"{name}\" is built-in."))?;
    debugger.table[id].is_prefix = true;
    Ok(())
}

fn document(debugger: &mut Debugger, text: &str) -> Result {
    let (id, _) = debugger.table.resolve(&new_name(debugger, text)?)?;
    if debugger.table[id].class != Class::UserDefined {
        bail!("Command \"{text}\" is built-in.");
    }
    if debugger.is_typed() {
        say!(debugger, "Type documentation for \"{text}\".\nEnd with a line saying just \"end\".");
    }
    debugger.table[id].help = debugger.read_text()?.join("\n").into();
    Ok(())
}

fn show_user(debugger: &mut Debugger, name: &str) -> Result {
    let commands = if name.is_empty() {
        debugger.table.descendants(ROOT)
    } else {
        vec![debugger.table.resolve(name)?.0]
    };
    for command in commands.into_iter().map(|id| &debugger.table[id]) {
        if let Action::Script(body) = &command.action {
            say!(
                debugger,
                "User{} command \"{}\":",
                if command.is_prefix { " prefix" } else { "" },
                command.name
            );
            for (depth, line) in debugger.nest(body) {
                say!(debugger, "{:width$}{line}", "", width = 2 * depth + 2);
            }
            say!(debugger, "");
        } else if !name.is_empty() {
            bail!("Not a user command.");
        }
    }
    Ok(())
}

fn source(debugger: &mut Debugger, arguments: &str) -> Result {
    let (flags, name) = take_flags(arguments, &["-v", "-s"]);
    if name.is_empty() {
        bail!("source command requires file name of file to source.");
    }
    let mut path = file_name(name);
    if !path.exists() && (flags.contains(&"-s") || !name.contains('/')) {
        path = debugger.session.sources().find_script(&path).unwrap_or(path);
    }
    if let Err(error) = path.metadata().map(drop).map_err(|error| crate::file_error(&path, &error))
        && debugger.in_script()
    {
        warning!(debugger, "{error}");
        return Ok(());
    }
    let traced = debugger.options.trace_commands;
    debugger.options.trace_commands |= flags.contains(&"-v");
    let result = debugger.source_file(&path);
    if flags.contains(&"-v") {
        debugger.options.trace_commands = traced;
    }
    result
}

fn alias(debugger: &mut Debugger, arguments: &str) -> Result {
    let (_, arguments) = take_flags(arguments, &["-a"]);
    let parts = arguments
        .split_once('=')
        .filter(|(name, command)| !name.trim().is_empty() && !command.trim().is_empty());
    let Some((name, command)) = parts else {
        bail!("Usage: alias [-a] [--] ALIAS = COMMAND [DEFAULT-ARGS...]")
    };
    let (id, preset) = debugger.table.resolve(command)?;
    let (words, target): (Vec<&str>, _) =
        (name.split_whitespace().collect(), &debugger.table[id].name);
    if let [prefix @ .., _] = &words[..]
        && !prefix.is_empty()
    {
        // The command may take its last words as arguments, as `frame apply` does `all`.
        let own = debugger
            .table
            .resolve(&prefix.join(" "))
            .ok()
            .filter(|(_, rest)| rest.is_empty())
            .map(|(parent, _)| parent);
        if own.is_none()
            || own != debugger.table.exactly(target.rsplit_once(' ').unwrap_or_default().0)
                && own != Some(id)
        {
            let same_length = words.len() == target.split(' ').count();
            bail!(
                "{}",
                if same_length {
                    "ALIAS and COMMAND prefixes do not match."
                } else {
                    "Mismatched command length between ALIAS and COMMAND."
                }
            );
        }
        own.into_iter().for_each(|parent| debugger.table[parent].is_prefix = true);
    }
    let name = new_name(debugger, name)
        .map_err(|_| error!("Invalid command name: {}", next_word(name).0))?;
    if debugger.table.exactly(&name).is_some() {
        bail!("Alias already exists: {name}");
    }
    debugger.table.add_alias(&name, id, &preset);
    Ok(())
}

fn interpreter_exec(debugger: &mut Debugger, arguments: &str) -> Result {
    match &crate::arguments::quoted_words(arguments)?[..] {
        [interpreter, lines @ ..] if interpreter == "console" && !lines.is_empty() => {
            lines.iter().try_for_each(|line| debugger.execute(line))
        }
        [interpreter, lines @ ..] if !lines.is_empty() => {
            let machine = debugger.machine_interface(interpreter)?;
            lines.iter().try_for_each(|line| machine.execute(debugger, interpreter, line))
        }
        _ => bail!("Usage: interpreter-exec INTERPRETER COMMAND..."),
    }
}

fn dont_repeat(debugger: &mut Debugger, _: &str) -> Result {
    debugger.dont_repeat();
    Ok(())
}

fn guile(debugger: &mut Debugger, line: &str) -> Result {
    if line.is_empty() {
        debugger.read_text()?;
    }
    warning!(debugger, "Guile scripting is not supported; the script was skipped.");
    Ok(())
}
