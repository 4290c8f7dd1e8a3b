//! Names, blocks, source files and lines.

use super::programs::module_id;
use crate::datum::Datum;
use crate::host::{Held, Host};
use std::rc::Rc;
use wb_commands::Result;
use wb_engine::{InferiorId, Selection};
use wb_expr::{Context, Value, operations};
use wb_symbols::{
    Block, BlockKind, Domain, Entity, Named, Program, SourceFile, SourcePosition, Type,
};

requests![
    lookup_symbol,
    symbols_named,
    symbol_facts,
    symbol_type,
    symbol_value,
    symbol_place,
    block_at,
    selected_block,
    block_facts,
    block_ranges,
    block_parent,
    block_children,
    block_function,
    block_symbols,
    static_block,
    unit_facts,
    source_lines,
    file_facts,
    file_path,
    line_table,
    line_at,
    decode_location,
    functions_matching,
];

/// Files move when a process starts, and go when it ends.
fn current<T>(host: &Host, find: impl Fn(&Program) -> Option<T>) -> Result<T> {
    let others = host.engine().inferiors().map(|it| &it.program);
    let found = [host.program()?].into_iter().chain(others).find_map(find);
    found.ok_or_else(|| error!("That file is no longer part of the program."))
}

pub fn current_block(host: &Host, block: &Block) -> Result<Block> {
    current(host, |program| block.as_loaded_in(program))
}

/// Also says whether the name is that of a member of `this`.
fn lookup_symbol(
    host: &mut Host,
    name: String,
    block: Option<Rc<Block>>,
    is_tag: bool,
) -> Result<(Option<Rc<Named>>, bool)> {
    let block = block.map(|block| current_block(host, &block)).transpose()?;
    let context = host.evaluation(host.selection());
    let scope = block.map_or_else(|| context.scope(), |block| block.scope(context.program()));
    let domain = if is_tag { Domain::Tag } else { Domain::Ordinary };
    let local = scope.local(&name, domain);
    let has_member = |class: Type| class.fields().iter().any(|it| it.name == name && !it.is_static);
    if local.is_none() && scope.class().is_some_and(has_member) {
        return Ok((None, true));
    }
    let found = local.or_else(|| scope.global(&name, domain));
    let named = found.and_then(|entity| Named::of(&entity, &name, context.program()));
    let label = || {
        let blocks = std::iter::successors(Block::of_scope(&scope), Block::parent);
        let own = blocks.take_while(|it| it.kind() == BlockKind::Code).flat_map(|it| it.names());
        own.into_iter().find(|it| it.entity().is_none() && it.name() == name)
    };
    Ok((named.or_else(label).map(Rc::new), false))
}

/// Outside functions, in one file or in all.
fn symbols_named(
    host: &mut Host,
    inferior: InferiorId,
    name: String,
    module: Option<usize>,
) -> Result<Vec<Rc<Named>>> {
    let modules = host.engine().inferior(inferior)?.program.modules().iter();
    let searched = modules.filter(|it| module.is_none_or(|id| id == module_id(it)));
    Ok(searched.flat_map(|it| Named::all_in(it, &name)).map(Rc::new).collect())
}

fn symbol_facts(_: &mut Host, named: Rc<Named>) -> Result<Datum> {
    let entity = named.entity();
    let kind = match &entity {
        Some(Entity::Variable(it)) if it.is_parameter() => "argument",
        Some(Entity::Variable(it)) if it.constant().is_some() => "constant",
        Some(Entity::Variable(_)) => "variable",
        Some(Entity::Functions(_)) => "function",
        Some(Entity::Constant(..)) => "constant",
        Some(_) if named.is_tag() => "tag",
        Some(_) => "typedef",
        None => "label",
    };
    Ok(record! {
        "module": module_id(named.unit().module()),
        "key": named.key(),
        "name": named.name(),
        "linkage_name": named.linkage_name(),
        "kind": kind,
        "is_global": named.is_global(),
        "is_artificial": named.is_artificial(),
        "is_cpp": named.language().is_cpp(),
        "needs_frame": matches!(&entity, Some(Entity::Variable(it)) if it.needs_frame()),
    })
}

fn symbol_type(_: &mut Host, named: Rc<Named>) -> Result<Option<Rc<Type>>> {
    let ty = match named.entity() {
        Some(Entity::Variable(variable)) => Some(variable.ty()),
        Some(Entity::Functions(functions)) => functions.first().and_then(|it| it.ty()),
        Some(Entity::Type(ty) | Entity::Constant(ty, _)) => Some(ty),
        _ => None,
    };
    Ok(ty.map(Rc::new))
}

fn symbol_value(host: &mut Host, named: Rc<Named>, frame: Option<Selection>) -> Result<Rc<Held>> {
    let named = current(host, |program| named.as_loaded_in(program))?;
    let missing = |why: &str| wb_expr::Error::Other(why.to_owned());
    host.make(frame.unwrap_or(host.selection()), |context| match named.entity() {
        Some(Entity::Variable(variable)) => wb_expr::variable_value(&variable, context),
        Some(Entity::Functions(functions)) => Ok(operations::function(&functions[0])),
        Some(Entity::Constant(ty, bytes)) => Ok(Value::from_bytes(ty, bytes)),
        Some(_) => Err(missing("cannot get the value of a type")),
        None => named
            .label_address()
            .map(wb_expr::code_pointer)
            .ok_or_else(|| missing("The label has no code.")),
    })
}

/// Its unit, its file and its line.
fn symbol_place(_: &mut Host, named: Rc<Named>) -> Result<(Rc<Block>, Rc<SourceFile>, u32)> {
    let unit = named.unit();
    let SourcePosition { file, line } =
        named.declared_at().unwrap_or_else(|| SourcePosition { file: unit.file(), line: 0 });
    Ok((Rc::new(unit), Rc::new(file), line))
}

fn block_at(host: &mut Host, inferior: InferiorId, address: u64) -> Result<Option<Rc<Block>>> {
    Ok(Block::at(&host.engine().inferior(inferior)?.program, address).map(Rc::new))
}

/// Of a frame, or else of the place where names are looked up without one.
fn selected_block(host: &mut Host, frame: Option<Selection>) -> Result<Option<Rc<Block>>> {
    let scope = host.evaluation(frame.unwrap_or(host.selection())).scope();
    Ok(Block::of_scope(&scope).map(Rc::new))
}

fn block_facts(_: &mut Host, block: Rc<Block>) -> Result<(usize, u64, &'static str)> {
    let kind = match block.kind() {
        BlockKind::Global => "global",
        BlockKind::Static => "static",
        BlockKind::Code => "code",
    };
    Ok((module_id(block.module()), block.key(), kind))
}

fn block_ranges(host: &mut Host, block: Rc<Block>) -> Result<Vec<(u64, u64)>> {
    Ok(current_block(host, &block)?.ranges().into_iter().map(|it| (it.start, it.end)).collect())
}

fn block_parent(_: &mut Host, block: Rc<Block>) -> Result<Option<Rc<Block>>> {
    Ok(block.parent().map(Rc::new))
}

fn block_children(_: &mut Host, block: Rc<Block>) -> Result<Vec<Rc<Block>>> {
    Ok(block.children().into_iter().map(Rc::new).collect())
}

fn block_function(_: &mut Host, block: Rc<Block>) -> Result<Option<Rc<Named>>> {
    Ok(block.function().map(Rc::new))
}

fn block_symbols(_: &mut Host, block: Rc<Block>) -> Result<Vec<Rc<Named>>> {
    Ok(block.names().into_iter().map(Rc::new).collect())
}

fn static_block(_: &mut Host, block: Rc<Block>) -> Result<Rc<Block>> {
    Ok(Rc::new(block.static_block()))
}

fn unit_facts(_: &mut Host, unit: Rc<Block>) -> Result<Datum> {
    Ok(record! {"producer": unit.producer()})
}

/// Its name, and where it was compiled.
fn file_facts(_: &mut Host, file: Rc<SourceFile>) -> Result<(String, String)> {
    Ok((file.name().to_owned(), wb_sys::text::from_os(file.path())))
}

/// Where it is now.
fn file_path(host: &mut Host, file: Rc<SourceFile>) -> Result<String> {
    let found = host.debugger().map(|it| it.session.sources().find(&file));
    Ok(wb_sys::text::from_os(found.unwrap_or_else(|_| file.path().to_owned())))
}

/// `None` if the file cannot be read.
fn source_lines(host: &mut Host, file: Rc<SourceFile>) -> Result<Option<Vec<String>>> {
    Ok(host.debugger()?.session.sources().text(&file).ok().map(|text| text.lines.clone()))
}

/// Each line with its address.
fn line_table(host: &mut Host, unit: Rc<Block>, file: Rc<SourceFile>) -> Result<Vec<(u32, u64)>> {
    let rows = current_block(host, &unit)?.line_table().into_iter();
    Ok(rows
        .filter(|it| it.file == *file && it.line > 0)
        .map(|it| (it.line, it.range.start))
        .collect())
}

/// What `Symtab_and_line` is made of. `address` picks the unit.
pub fn place(
    program: &Program,
    address: u64,
    position: Option<SourcePosition>,
    range: (u64, Option<u64>),
) -> Datum {
    record! {
        "unit": Block::at(program, address).map(|it| Rc::new(it.static_block())),
        "line": position.as_ref().map_or(0, |it| it.line),
        "file": position.map(|it| Rc::new(it.file)),
        "pc": range.0,
        "end": range.1,
    }
}

fn line_at(host: &mut Host, inferior: InferiorId, address: u64) -> Result<Datum> {
    let program = &host.engine().inferior(inferior)?.program;
    let line = program.line_at(address);
    let range = line.as_ref().map_or((address, None), |it| (it.range.start, Some(it.range.end)));
    Ok(place(program, address, line.map(|it| it.position()), range))
}

/// The places that the start of `text` names, and the rest of it. With no text, the current line.
fn decode_location(host: &mut Host, text: String) -> Result<(Vec<Datum>, String)> {
    let session = &mut host.debugger()?.session;
    if text.is_empty() {
        let Some(position) = session.current_position() else {
            bail!("No symbol table is loaded.  Use the \"file\" command.")
        };
        let code = session.program().resolve_line(position.file.name(), position.line).locations;
        let address = code.first().map_or(0, |it| it.address);
        return Ok((vec![place(session.program(), address, Some(position), (0, None))], text));
    }
    let (spec, rest) = session.parse_location(&text)?;
    let found = session.resolve_location(&spec)?.into_iter();
    let places = found.map(|it| {
        let is_function = matches!(&spec, wb_engine::location::Spec::Source(it) if it.line.is_none() && it.label.is_none());
        let entry = it.function.as_ref().filter(|_| is_function).map(|function| function.entry());
        let line = entry.and_then(|entry| session.program().line_at(entry)).map(|line| line.position());
        place(session.program(), it.address, line.or(it.position), (entry.unwrap_or(it.address), None))
    });
    Ok((places.collect(), rest.trim_start().to_owned()))
}

/// Each one's name, and its file if it has debug information.
fn functions_matching(
    host: &mut Host,
    pattern: String,
    with_undescribed: bool,
) -> Result<Vec<(String, Option<String>)>> {
    let regex = wb_commands::arguments::basic_regex(&pattern)?;
    let program = host.program()?;
    let wanted = |name: &str| regex.is_match(name);
    let described = program.declarations(wb_symbols::Category::Functions, &wanted).into_iter();
    let mut all: Vec<_> =
        described.map(|it| (it.name, it.position.map(|at| at.file.name().to_owned()))).collect();
    if with_undescribed {
        let symbols = program.undescribed_symbols(wb_symbols::Category::Functions, &wanted);
        all.extend(symbols.iter().map(|it| (it.name(), None)));
    }
    all.sort();
    all.dedup();
    Ok(all)
}
