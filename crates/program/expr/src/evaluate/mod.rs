//! Evaluates the tree of an expression.

pub(crate) mod arithmetic;
pub(crate) mod convert;
mod equality;
mod functions;
pub(crate) mod members;
pub(crate) mod overload;
mod regions;
mod scripted;
pub(crate) mod variables;

use arithmetic::truth;
pub use convert::cast;
use convert::{address_of, assign, decay};
pub use functions::setting_value;
pub use members::{dynamic_value, member};
use overload::{call_method, call_operator};
pub use variables::{inactive_lane_note, variable_type, variable_value};
use wb_symbols::{
    Absence, Language, LoadedModule, Spelling, Storage, Symbol, SymbolKind, Type, TypeKind,
};
use wb_target::Address;

use crate::builtin::{Classify, undescribed_function, work_item_vector};
use crate::gpu_types::{plain_type, unwrapped};
use crate::language::fortran::arrays::{EvaluatedSubscript, select};
use crate::syntax::{BinaryOp, CastKind, MemberName, Node, UnaryOp, WorkItemName};
use crate::value::Home;
use crate::{Builtin, Context, Overlay, Result, Value, call_function};

pub(crate) fn symbol_value(
    module: &LoadedModule,
    symbol: &Symbol,
    cx: &dyn Context,
) -> Result<Value> {
    let unknown = |name| Type::new(TypeKind::Unknown, Some(name), 1);
    let (ty, address) = match symbol.kind {
        SymbolKind::Function | SymbolKind::PltStub => {
            (undescribed_function("<text variable, no debug info>"), symbol.address)
        }
        SymbolKind::Indirect => {
            (undescribed_function(crate::call::INDIRECT_FUNCTION), symbol.address)
        }
        SymbolKind::Data if cx.is_dry_run() => {
            (unknown("<data variable, no debug info>"), symbol.address)
        }
        SymbolKind::Data => {
            let location = cx.program().symbol_location(module, symbol, cx.machine())?;
            return Ok(Value::located(unknown("<data variable, no debug info>"), location));
        }
        SymbolKind::ThreadLocal if cx.is_dry_run() => {
            (unknown("<thread local variable, no debug info>"), 0)
        }
        SymbolKind::ThreadLocal => (
            unknown("<thread local variable, no debug info>"),
            cx.thread_local_address(module, symbol.address)?,
        ),
    };
    Ok(Value::at(ty, Address::global(address)))
}

pub(crate) fn type_of(node: &Node, cx: &dyn Context) -> Result<Type> {
    match node {
        Node::Type(ty) => Ok(ty.clone()),
        node => Ok(evaluate(node, &Overlay::dry(cx))?.ty().clone()),
    }
}

pub(crate) fn evaluate(node: &Node, cx: &dyn Context) -> Result<Value> {
    match node {
        Node::Unary(op, operand) => unary(*op, operand, cx),
        Node::Binary(op, left, right) => binary(*op, left, right, cx),
        Node::Assign(op, target, source) => assignment(*op, target, source, cx),
        Node::Increment { op, postfix, operand } => increment(*op, *postfix, operand, cx),
        Node::Conditional(test, then, otherwise) => conditional(test, then, otherwise, cx),
        Node::Comma(first, second) => evaluate(first, cx).and_then(|_| evaluate(second, cx)),
        Node::Member { object, member, arrow } => member_access(object, member, *arrow, cx),
        Node::ThroughMemberPointer(object, pointer) => {
            through_member_pointer(object, pointer, cx).map(|(member, _)| member)
        }
        Node::Index(base, index) => subscript(base, index, cx),
        Node::Call(callee, arguments) => call(callee, arguments, None, cx),
        Node::Cast(kind, ty, operand) => cast_node(*kind, ty, operand, cx),
        Node::Array(elements) => array(elements, cx),
        Node::Fortran(node) => crate::language::fortran::evaluate(node, cx),
        Node::Python(path) => crate::language::python::evaluate(path, cx),
        _ => leaf(node, cx),
    }
}

fn leaf(node: &Node, cx: &dyn Context) -> Result<Value> {
    let size = |bytes: u64| Value::from_integer(Builtin::UnsignedLong.ty(), bytes.into());
    match node {
        Node::Literal(value) => Ok(value.clone()),
        Node::Variable(variable) => variable_value(variable, cx),
        Node::Functions(name, functions) => functions
            .first()
            .map(overload::function_value)
            .ok_or_else(|| crate::Error::no_symbol(name)),
        Node::Symbol(_, symbol) if !symbol.is_code() => {
            bail!("'{}' has unknown type; cast it to its declared type", symbol.name())
        }
        Node::Symbol(module, symbol) => symbol_value(module, symbol, cx),
        Node::Scoped(member, this) => scoped(member, this.as_deref(), cx),
        Node::WorkItem(name) => Ok(work_item(*name, cx)),
        Node::WorkItemQuery(query, dimension) => query.evaluate(&evaluate(dimension, cx)?, cx),
        Node::ExternShared(ty) => Ok(match cx.program().extern_shared_address(cx.machine()) {
            Some(address) => Value::at(ty.clone(), address),
            None => Value::absent(
                ty.clone(),
                Absence::because("__shared__ memory exists only in a running kernel"),
            ),
        }),
        Node::History(number) => cx.store().history(*number),
        Node::Register(name) => crate::registers::named_register_value(name, cx),
        Node::Convenience(name)
            if functions::NAMES.contains(&name.as_str()) || cx.store().has_function(name) =>
        {
            Ok(crate::extension::function_value(name))
        }
        Node::Convenience(name) => Ok(cx.computed_variable(name).unwrap_or_else(|| {
            let mut value = cx.store().variable(name).unwrap_or_else(Value::void);
            if value.ty().signature().is_none() {
                value.home = Home::Variable(name.as_str().into(), None);
            }
            value
        })),
        Node::EntryValue(variable) if !variable.is_parameter() => {
            bail!(
                "@entry can be used only for function parameters, not for \"{}\"",
                variable.name()
            )
        }
        Node::EntryValue(variable) => variables::entry_value(variable, cx),
        Node::At(ty, address) => {
            Ok(Value::at(ty.clone(), decay(&evaluate(address, cx)?, cx)?.to_address(cx)?))
        }
        Node::InSpace(space, operand) => {
            let operand = evaluate(operand, cx)?.referent(cx)?;
            if !operand.ty().is_integral() {
                bail!("Non-integral right operand for \"#\" operator.");
            }
            Ok(Value::pointer(
                &Type::void(),
                Address::new(*space, operand.to_integer(cx)? as u64).plus(0),
            ))
        }
        Node::SizeOf(operand) => {
            let ty = type_of(operand, cx)?.referent().clone();
            if matches!(ty.bare_kind(), TypeKind::Unknown) && ty.size() == 0 {
                bail!("The size of {} is not known.", Spelling::new(true).name(&ty));
            }
            Ok(size(ty.size()))
        }
        Node::AlignOf(operand) => Ok(size(type_of(operand, cx)?.referent().alignment())),
        Node::TypeId(operand) => type_id(operand, cx),
        _ => bail!("Attempt to use a type name as an expression"),
    }
}

fn work_item(name: WorkItemName, cx: &dyn Context) -> Value {
    use wb_target::Builtin::*;
    let machine = cx.machine();
    let ty =
        if name == WorkItemName::WarpSize { Builtin::UnsignedInt.ty() } else { work_item_vector() };
    let numbers = match (name, machine.work_item()) {
        (WorkItemName::WarpSize, _) if machine.arch().is_gpu() => [machine.wave_size(), 0, 0],
        (WorkItemName::Vector(ThreadIndex), Some(item)) => item.thread_index,
        (WorkItemName::Vector(BlockIndex), Some(item)) => item.block_index,
        (WorkItemName::Vector(BlockSize), Some(item)) => item.block_size,
        (WorkItemName::Vector(GridSize), Some(item)) => item.grid_size,
        _ => return Value::absent(ty, Absence::because("")),
    };
    Value::from_bytes(ty, numbers.iter().flat_map(|number| number.to_le_bytes()).collect())
}

fn type_id(operand: &Node, cx: &dyn Context) -> Result<Value> {
    let mut ty = type_of(operand, cx)?.referent().clone();
    if ty.is_dynamic_class() && !matches!(operand, Node::Type(_)) {
        ty = dynamic_value(&evaluate(operand, cx)?.referent(cx)?, cx)
            .map_or(ty, |whole| whole.ty().clone());
    }
    let spelling = Spelling::new(true);
    let name = wb_symbols::names::canonical_name(&spelling.declare_with(
        ty.unqualified(),
        "",
        true,
        &mut |base| spelling.base_name(base),
    ));
    let scope = cx.scope();
    let Some(wb_symbols::Entity::Symbol(_, symbol)) = scope.symbol(&format!("typeinfo for {name}"))
    else {
        bail!("could not find typeinfo symbol for '{name}'")
    };
    let info = match scope.global("::std::type_info", wb_symbols::Domain::Tag) {
        Some(wb_symbols::Entity::Type(ty)) => ty,
        _ => {
            let field = wb_symbols::Field::new;
            let fields = vec![
                field("_vptr.type_info", Type::void().pointer().pointer(), 0),
                field("__name", Builtin::Char.ty().pointer(), 8),
            ];
            Type::record(
                wb_symbols::RecordKeyword::Struct,
                Some("gdb_gnu_v3_type_info"),
                16,
                fields,
            )
        }
    };
    Ok(Value::at(info, Address::global(symbol.address)))
}

/// The object that `this` points to, if it is a `class`.
fn this_object(class: &Type, this: Option<&Node>, cx: &dyn Context) -> Option<Value> {
    let object = dereference(&evaluate(this?, cx).ok()?, cx).ok()?;
    members::base_path(object.ty(), class).map(|_| object)
}

fn scoped(member: &MemberName, this: Option<&Node>, cx: &dyn Context) -> Result<Value> {
    let class = member.class.clone().unwrap_or_else(Type::void);
    let Some(declarer) = members::declarer(&class, &member.name)? else {
        bail!("There is no field named {}", member.name)
    };
    match members::own_field(&declarer.ty, &member.name) {
        Some(field) if field.is_static => members::static_value(&declarer.ty, &field, cx),
        Some(_) if let Some(object) = this_object(&class, this, cx) => {
            members::named_member(&object, member, cx)
        }
        Some(field) if cx.is_dry_run() => Ok(Value::at(field.ty, Address::global(0))),
        Some(_) => bail!("Cannot reference non-static field \"{}\"", member.name),
        None => {
            members::method_value(&declarer.ty, &members::single_method(&declarer.ty, member)?, cx)
        }
    }
}

/// `&Class::member`, unless the member is static.
fn member_pointer(member: &MemberName, cx: &dyn Context) -> Result<Option<Value>> {
    let class = member.class.clone().unwrap_or_else(Type::void);
    let Some(declarer) = members::declarer(&class, &member.name)? else { return Ok(None) };
    let offset = declarer.fixed_offset().unwrap_or(0);
    if let Some(field) = members::own_field(&declarer.ty, &member.name) {
        if field.bit_size.is_some() {
            bail!("pointers to bitfield members not allowed");
        }
        let pointer = Value::from_integer(
            field.ty.member_pointer(&class),
            (offset + field.bit_offset / 8).into(),
        );
        return Ok((!field.is_static).then_some(pointer));
    }
    let method = members::single_method(&declarer.ty, member)?;
    let code = match method.virtual_slot {
        _ if method.is_static() => return Ok(None),
        Some(slot) => 8 * slot + 1,
        None => members::method_value(&declarer.ty, &method, cx)?.to_address(cx)?.offset,
    };
    let ty = Type::function(method.signature).member_pointer(&class);
    Ok(Some(Value::from_integer(ty, i128::from(offset) << 64 | i128::from(code))))
}

/// The member, and for a method the `this` to call it with.
fn through_member_pointer(
    object: &Node,
    pointer: &Node,
    cx: &dyn Context,
) -> Result<(Value, Option<Value>)> {
    let object = object_of(evaluate(object, cx)?, false, cx)?;
    let pointer = evaluate(pointer, cx)?.referent(cx)?;
    let TypeKind::MemberPointer { class, target } = pointer.ty().bare_kind() else {
        bail!("non-pointer-to-member value used in pointer-to-member construct")
    };
    let object = convert::convert(&object, class, cx)?;
    let bits = pointer.raw_number(cx)?;
    if target.signature().is_none() {
        return Ok((object.part(target.clone(), (bits as u64).wrapping_mul(8), None), None));
    }
    let this = crate::call::memory_address(&object, cx)?.plus((bits >> 64) as u64);
    let code = match bits as u64 {
        slot if slot % 2 == 1 => cx.machine().read_u64(
            members::virtual_table(&Value::at(class.clone(), this), cx)?.plus(slot - 1),
        )?,
        code => code,
    };
    Ok((Value::at(target.clone(), Address::global(code)), Some(Value::pointer(class, this))))
}

pub(crate) fn dereference(value: &Value, cx: &dyn Context) -> Result<Value> {
    let value = value.referent(cx)?;
    match value.ty().bare_kind() {
        TypeKind::Pointer { target, .. } if target.is_void() && !cx.is_dry_run() => {
            bail!("Attempt to take contents of a non-pointer value.")
        }
        TypeKind::Pointer { target, .. } => value.follow(target, cx),
        TypeKind::Array { element, .. } => Ok(value.element(element, 0)),
        TypeKind::Function(_) => Ok(value.clone()),
        TypeKind::MemberPointer { .. } => {
            bail!("Attempt to dereference pointer to member without an object")
        }
        TypeKind::Integer { .. } => value.follow(&Builtin::Int.ty(), cx),
        _ => bail!("Attempt to take contents of a non-pointer value."),
    }
}

fn unary(op: UnaryOp, operand: &Node, cx: &dyn Context) -> Result<Value> {
    match (op, operand) {
        (UnaryOp::AddressOf, Node::Scoped(member, _))
            if let Some(pointer) = member_pointer(member, cx)? =>
        {
            return Ok(pointer);
        }
        (UnaryOp::AddressOf, Node::Symbol(module, symbol)) => {
            return address_of(&symbol_value(module, symbol, cx)?, cx);
        }
        (UnaryOp::AddressOf, Node::Unary(UnaryOp::Dereference, pointer))
            if !type_of(pointer, cx)?.referent().is_record() =>
        {
            return decay(&evaluate(pointer, cx)?, cx);
        }
        _ => {}
    }
    let value = evaluate(operand, cx)?;
    let value = if op == UnaryOp::AddressOf { value } else { unwrapped(value, cx)? };
    if op != UnaryOp::AddressOf
        && let Some(result) = operator(op.text(), std::slice::from_ref(&value), cx)?
    {
        return Ok(result);
    }
    match (op, operand, value.location().map(|location| &location.storage)) {
        (UnaryOp::AddressOf, Node::Variable(variable), Some(Storage::Register(id)))
            if !value.ty().is_reference() =>
        {
            let register = cx
                .machine()
                .registers()
                .into_iter()
                .find(|register| register.id == *id)
                .map(|register| register.name);
            bail!(
                "Address requested for identifier \"{}\" which is in register ${}",
                variable.name(),
                register.unwrap_or_default()
            )
        }
        (UnaryOp::AddressOf, ..) => address_of(&value, cx),
        (UnaryOp::Dereference, ..) => dereference(&value, cx),
        (UnaryOp::Not, ..) => Ok(truth(!value.is_true(cx)?, cx)),
        _ => arithmetic::unary(op, &value, cx),
    }
}

/// An operator on a class.
fn operator(text: &str, operands: &[Value], cx: &dyn Context) -> Result<Option<Value>> {
    if let [object, arguments @ ..] = operands
        && object.ty().referent().is_record()
        && let Some(result) =
            scripted::call_method(object, &format!("operator{text}"), arguments, cx)?
    {
        return Ok(Some(result));
    }
    crate::library::operator(text, operands, cx)
        .map_or_else(|| call_operator(text, operands, cx), |result| result.map(Some))
}

fn binary(op: BinaryOp, left: &Node, right: &Node, cx: &dyn Context) -> Result<Value> {
    let left = evaluate(left, cx)?;
    if op == BinaryOp::Repeat {
        return repeat(&left.referent(cx)?, right, cx);
    }
    let left = unwrapped(left, cx)?;
    let is_logical = matches!(op, BinaryOp::And | BinaryOp::Or);
    if is_logical && !left.ty().referent().is_record() {
        let decided = left.is_true(cx)? == (op == BinaryOp::Or);
        return Ok(truth(
            if decided { op == BinaryOp::Or } else { evaluate(right, cx)?.is_true(cx)? },
            cx,
        ));
    }
    let right = unwrapped(evaluate(right, cx)?, cx)?;
    match operator(op.text(), &[left.clone(), right.clone()], cx)? {
        Some(result) => Ok(result),
        None if op == BinaryOp::And => Ok(truth(left.is_true(cx)? && right.is_true(cx)?, cx)),
        None if op == BinaryOp::Or => Ok(truth(left.is_true(cx)? || right.is_true(cx)?, cx)),
        None => arithmetic::binary(op, &left, &right, cx),
    }
}

fn repeat(first: &Value, count: &Node, cx: &dyn Context) -> Result<Value> {
    // The count is part of the type, so it is read even when nothing else is.
    let count = match count {
        Node::Variable(variable) => {
            variable_value(variable, &Overlay { dry_run: false, ..Overlay::new(cx) })?
        }
        _ => evaluate(count, cx)?,
    };
    if !count.ty().referent().is_integral() {
        bail!("Non-integral right operand for \"@\" operator.");
    }
    let address =
        first.address().ok_or_else(|| error!("Only values in memory can be extended with '@'."))?;
    match count.to_integer(&Overlay { dry_run: false, ..Overlay::new(cx) })? {
        count @ 1.. => {
            Ok(Value::at(first.ty().array(Some(count.min(u64::MAX.into()) as u64)), address))
        }
        count => bail!("Invalid number {count} of repetitions."),
    }
}

fn conditional(test: &Node, then: &Node, otherwise: &Node, cx: &dyn Context) -> Result<Value> {
    let (chosen, other) =
        if evaluate(test, cx)?.is_true(cx)? { (then, otherwise) } else { (otherwise, then) };
    let value = evaluate(chosen, cx)?;
    // The branch that is not taken has a say in the type, if it has one.
    let Ok(other) = evaluate(other, &Overlay::dry(cx)) else { return Ok(value) };
    let own_type = value.ty().referent().bare();
    let other_type = other.ty().referent().bare();
    if !own_type.is_number() || !other_type.is_number() || own_type.is_same(other_type) {
        return Ok(value);
    }
    let value = value.referent(cx)?;
    let other_type = arithmetic::promoted_field(other_type, other.bits);
    let ty = arithmetic::common_type(&arithmetic::operand_type(&value), &other_type);
    convert::convert(&value, &ty, cx)
}

/// A braced list as the fields of a struct.
fn initialise(ty: &Type, source: &Node, cx: &dyn Context) -> Result<Value> {
    if let (Node::Array(_), Some(plain)) = (source, plain_type(ty)) {
        return Ok(initialise(&plain, source, cx)?.with_type(ty.clone()));
    }
    let (Node::Array(items), TypeKind::Record(_) | TypeKind::Array { .. }) =
        (source, ty.bare_kind())
    else {
        return evaluate(source, cx);
    };
    let fields = ty.fields().iter().filter(|field| !field.is_static && !field.artificial);
    let mut slots: Vec<_> =
        fields.map(|field| (field.ty.clone(), field.bit_offset, field.bit_size)).collect();
    if let (Some(element), Some(length)) = (ty.target(), ty.array_length()) {
        slots = (0..length.min(items.len() as u64))
            .map(|index| (element.clone(), index * element.size() * 8, None))
            .collect();
    }
    if items.len() > slots.len() {
        bail!("Too many {}", if ty.is_array() { "array elements" } else { "initializers" });
    }
    let mut bytes = Value::absent(ty.clone(), Absence::OptimizedOut)
        .detached(&Overlay::dry(cx))?
        .bytes(cx)?
        .to_vec();
    for (item, (part, offset, bits)) in items.iter().zip(slots) {
        let value = convert::assignable(&initialise(&part, item, cx)?, &part, cx)?;
        let bits = bits
            .map_or(part.size() * 8, u64::from)
            .min((bytes.len() as u64 * 8).saturating_sub(offset));
        wb_symbols::copy_bits(value.bytes(cx)?, 0, &mut bytes, offset, bits.min(part.size() * 8));
    }
    Ok(Value::from_bytes(ty.clone(), bytes))
}

fn assignment(
    op: Option<BinaryOp>,
    target: &Node,
    source: &Node,
    cx: &dyn Context,
) -> Result<Value> {
    let target = evaluate(target, cx)?;
    let replaces_variable = op.is_none() && matches!(target.home, Home::Variable(_, None));
    if replaces_variable {
        return assign(&target, &evaluate(source, cx)?, cx);
    }
    let target = unwrapped(target, cx)?;
    let source = unwrapped(initialise(target.ty().referent(), source, cx)?, cx)?;
    if op.is_none() && plain_type(target.ty().referent()).is_some() {
        return assign(&target, &source, cx);
    }
    let text = format!("{}=", op.map_or("", BinaryOp::text));
    match (operator(&text, &[target.clone(), source.clone()], cx)?, op) {
        (Some(result), _) => Ok(result),
        (None, Some(op)) => assign(&target, &arithmetic::binary(op, &target, &source, cx)?, cx),
        (None, None) => assign(&target, &source, cx),
    }
}

fn increment(op: BinaryOp, postfix: bool, operand: &Node, cx: &dyn Context) -> Result<Value> {
    let target = unwrapped(evaluate(operand, cx)?, cx)?;
    let operands: Vec<Value> =
        [target.clone()].into_iter().chain(postfix.then(|| Value::integer(0))).collect();
    if let Some(result) = operator(&op.text().repeat(2), &operands, cx)? {
        return Ok(result);
    }
    let before = target.referent(cx)?.detached(cx)?;
    let after = assign(&target, &arithmetic::binary(op, &before, &Value::integer(1), cx)?, cx)?;
    Ok(if postfix { before } else { after })
}

/// The struct that `.` or `->` looks into. Either follows pointers.
fn object_of(mut value: Value, arrow: bool, cx: &dyn Context) -> Result<Value> {
    for _ in 0..if arrow { 32 } else { 0 } {
        match operator("->", std::slice::from_ref(&value), cx)? {
            Some(inner) => value = inner,
            None => break,
        }
    }
    value = value.referent(cx)?;
    while value.ty().is_pointer() && !value.ty().target().is_some_and(Type::is_void)
        || value.ty().is_array()
    {
        value = dereference(&value, cx)?;
    }
    if !value.ty().is_record() {
        bail!(
            "Attempt to extract a component of a value that is not a structure{}.",
            if arrow { " pointer" } else { "" }
        );
    }
    value.ty().complete_from(cx.program());
    value.active_variant(cx)
}

fn member_access(
    object: &Node,
    member: &MemberName,
    arrow: bool,
    cx: &dyn Context,
) -> Result<Value> {
    let value = evaluate(object, cx)?;
    if value.ty().referent().is_vector() {
        return crate::opencl::swizzle(&value.referent(cx)?, &member.name, cx);
    }
    if arrow && value.ty().is_pointer() && value.ty().target().is_some_and(Type::is_vector) {
        return crate::opencl::swizzle(&dereference(&value, cx)?, &member.name, cx);
    }
    let object = object_of(value, arrow, cx)?;
    if cx.options().object
        && let Some(whole) = dynamic_value(&object, cx)
        && !members::has_member(object.ty(), &member.name)
    {
        return members::named_member(&whole, member, cx);
    }
    members::named_member(&object, member, cx)
}

fn subscript(base: &Node, index: &Node, cx: &dyn Context) -> Result<Value> {
    let base = evaluate(base, cx)?.referent(cx)?;
    let index = evaluate(index, cx)?.referent(cx)?;
    if let Some(result) = operator("[]", &[base.clone(), index.clone()], cx)? {
        return Ok(result);
    }
    let (base, index) = if base.ty().is_integral() && index.ty().target().is_some() {
        (index, base)
    } else {
        (base, index)
    };
    element_at(&base, &index, cx)
}

fn element_at(base: &Value, index: &Value, cx: &dyn Context) -> Result<Value> {
    match base.ty().bare_kind() {
        TypeKind::Array { element, first, vector, .. } => {
            let index = index.to_integer(cx)?.wrapping_sub((*first).into());
            if index != 0 && element.is_array() && element.array_length().is_none() {
                bail!("The length of the array's rows is not known.");
            }
            let inside =
                base.ty().array_length().is_some_and(|length| (0..length.into()).contains(&index));
            match base.address() {
                _ if inside => Ok(base.element(element, index as u64)),
                Some(address) if !vector => Ok(Value::at(
                    element.clone(),
                    address.plus((index as u64).wrapping_mul(element.size())),
                )),
                _ if let Some(why) = base.absence(cx)? => Err(crate::Error::Absent(why)),
                _ => bail!("no such vector element"),
            }
        }
        TypeKind::Pointer { .. } if index.ty().is_integral() && !index.is_true(cx)? => {
            dereference(base, cx)
        }
        TypeKind::Pointer { .. } => {
            dereference(&arithmetic::binary(BinaryOp::Add, base, index, cx)?, cx)
        }
        _ => bail!("cannot subscript something of type `{}'", Spelling::new(true).name(base.ty())),
    }
}

fn array(elements: &[Node], cx: &dyn Context) -> Result<Value> {
    let values = elements
        .iter()
        .map(|element| evaluate(element, cx)?.referent(cx))
        .collect::<Result<Vec<_>>>()?;
    let Some(first) = values.first().filter(|first| first.ty().size() > 0) else {
        bail!("size of the array element must not be zero")
    };
    let mut bytes = Vec::new();
    for value in &values {
        if value.ty().size() != first.ty().size() {
            bail!("array elements must all be the same size");
        }
        bytes.extend(value.bytes(cx)?);
    }
    Ok(Value::from_bytes(first.ty().array(Some(values.len() as u64)), bytes))
}

fn cast_node(kind: CastKind, ty: &Type, operand: &Node, cx: &dyn Context) -> Result<Value> {
    // A cast says what type a variable without debug information has, or what such a function
    // returns.
    let value = match operand {
        Node::Symbol(module, symbol) if !symbol.is_code() => {
            return Ok(symbol_value(module, symbol, cx)?.with_type(ty.clone()));
        }
        Node::Call(callee, arguments) => call(callee, arguments, Some(ty), cx)?,
        Node::Array(_) if ty.is_record() || ty.array_length().is_some() => {
            initialise(ty, operand, cx)?
        }
        _ => evaluate(operand, cx)?,
    };
    match kind {
        CastKind::Plain => cast(&value, ty, cx),
        CastKind::Reinterpret => convert::reinterpret_cast(&value, ty, cx),
        CastKind::Dynamic => convert::dynamic_cast(&value, ty, cx),
    }
}

fn call(
    callee: &Node,
    arguments: &[Node],
    result: Option<&Type>,
    cx: &dyn Context,
) -> Result<Value> {
    let evaluate_arguments =
        || arguments.iter().map(|argument| evaluate(argument, cx)).collect::<Result<Vec<_>>>();
    let is_field = |class: &Type, member: &MemberName| {
        members::declarers(class, &member.name)
            .iter()
            .any(|found| members::own_field(&found.ty, &member.name).is_some())
    };
    let function = match callee {
        Node::Functions(name, functions) => {
            return overload::call_overloaded(name, functions, &evaluate_arguments()?, result, cx);
        }
        Node::Convenience(name)
            if let Some(result) = functions::call(name, &evaluate_arguments()?, cx) =>
        {
            return result;
        }
        Node::Member { object, member, arrow } => {
            let object = object_of(evaluate(object, cx)?, *arrow, cx)?;
            let part = members::qualified_part(&object, member, cx)?;
            if !is_field(part.ty(), member) {
                let arguments = evaluate_arguments()?;
                if let Some(result) = scripted::call_method(&part, &member.name, &arguments, cx)? {
                    return Ok(result);
                }
                let known = crate::library::call_method(&part, &member.name, &arguments, cx);
                return known.unwrap_or_else(|| {
                    call_method(part.ty(), Some(&part), member, &arguments, cx)
                });
            }
            members::named_member(&object, member, cx)?
        }
        Node::Scoped(member @ MemberName { class: Some(class), .. }, this)
            if !is_field(class, member) =>
        {
            let object = this_object(class, this.as_deref(), cx)
                .map(|object| members::qualified_part(&object, member, cx));
            return call_method(
                class,
                object.transpose()?.as_ref(),
                member,
                &evaluate_arguments()?,
                cx,
            );
        }
        Node::ThroughMemberPointer(object, pointer) => {
            let (member, this) = through_member_pointer(object, pointer, cx)?;
            let Some(this) = this else {
                return call_value(member, evaluate_arguments()?, result, cx);
            };
            return call_function(&member, &[vec![this], evaluate_arguments()?].concat(), None, cx);
        }
        _ => evaluate(callee, cx)?,
    };
    call_value(function, evaluate_arguments()?, result, cx)
}

/// Calls a function, a pointer to one, or an object with `operator()`.
fn call_value(
    function: Value,
    arguments: Vec<Value>,
    result: Option<&Type>,
    cx: &dyn Context,
) -> Result<Value> {
    // Fortran's subscripts, in an expression that is otherwise C.
    if function.ty().referent().is_array() && cx.language() == Language::Fortran {
        let index = |value: &Value| {
            value.to_integer(cx).map(|it| EvaluatedSubscript::Index((it as i64).into()))
        };
        let indices = arguments.iter().map(index).collect::<Result<Vec<_>>>()?;
        return select(&function.referent(cx)?, &indices, cx);
    }
    let operands: Vec<Value> = [function].into_iter().chain(arguments).collect();
    match operands[0]
        .ty()
        .referent()
        .is_record()
        .then(|| operator("()", &operands, cx))
        .transpose()?
        .flatten()
    {
        Some(result) => Ok(result),
        None if operands[0].ty().referent().is_record() && cx.language().is_cpp() => {
            bail!(
                "Couldn't find method {}::operator()",
                members::class_name(operands[0].ty().referent())
            )
        }
        None => call_function(&operands[0], &operands[1..], result, cx),
    }
}
