//! Types in full, as `ptype` shows them.

use std::fmt::Write;

use wb_symbols::{Access, Enumeration, Field, Method, RecordKeyword, Spelling, Type, TypeKind};

use crate::builtin::Classify;
use crate::evaluate::members::{class_name, constructor_name};
use crate::language::rules;
use crate::{Context, PrintOptions, format_plain};

/// Members of members are spelled out no deeper than this.
const MAX_DEPTH: usize = 32;
/// The width of the comment that `ptype/o` puts before each line.
const OFFSET_COLUMN: usize = 27;

/// The letters after `ptype/`.
#[derive(Clone, Copy)]
pub struct TypeFlags {
    /// Leaves template arguments and typedefs as they are, rather than using the names that the
    /// class has for them.
    pub raw: bool,
    pub methods: bool,
    pub typedefs: bool,
    pub offsets: bool,
    pub hexadecimal: bool,
}

impl TypeFlags {
    pub fn new(options: &PrintOptions) -> Self {
        Self {
            raw: false,
            methods: options.type_methods,
            typedefs: options.type_typedefs,
            offsets: false,
            hexadecimal: options.type_hex,
        }
    }
}

/// A type's name, as `whatis` shows it.
pub fn type_name(ty: &Type, cx: &dyn Context) -> String {
    rules(cx.language()).declare(ty, "")
}

/// The same, with the names that scripts have for types.
pub fn scripted_type_name(ty: &Type, cx: &dyn Context) -> String {
    if cx.store().extension().is_none() || cx.language() == wb_symbols::Language::Fortran {
        return type_name(ty, cx);
    }
    let rename = |ty: &Type| name_by_script(ty, cx, 0);
    Spelling { cpp: cx.language().is_cpp(), rename: Some(&rename) }.declare(ty, "")
}

/// A script's name for a type, or for some of a template's arguments.
fn name_by_script(ty: &Type, cx: &dyn Context, depth: usize) -> Option<String> {
    let extension = cx.store().extension()?;
    let own = ty.name()?;
    if let Some(name) = extension.type_name(ty, cx) {
        return Some(name);
    }
    if depth >= 8 || !matches!(ty.kind(), TypeKind::Record(_)) {
        return None;
    }
    let mut name = own.to_owned();
    for argument in ty.template_arguments().iter().filter(|argument| argument.value.is_none()) {
        if let Some(long) = argument.ty.name()
            && let Some(short) = name_by_script(&argument.ty, cx, depth + 1)
        {
            for before in ["<", ", "] {
                for after in [">", " >", ","] {
                    let new = format!("{before}{short}{}", after.trim_start());
                    name = name.replace(&format!("{before}{long}{after}"), &new);
                }
            }
        }
    }
    (name != own).then(|| wb_symbols::names::canonical_name(&name))
}

/// A type with its typedefs unrolled and its members listed.
pub fn describe_type(ty: &Type, flags: TypeFlags, cx: &dyn Context) -> String {
    rules(cx.language()).describe_type(ty, flags, cx)
}

pub(crate) fn describe_c_type(ty: &Type, flags: TypeFlags, cx: &dyn Context) -> String {
    let describer = Describer { cx, cpp: cx.language().is_cpp(), flags };
    let spelling = Spelling::new(describer.cpp);
    let nested = cx.options().nested_type_limit.unwrap_or(MAX_DEPTH);
    spelling.declare_with(ty, "", true, &mut |base| {
        describer.definition(base, Nesting { level: 0, offset: 0, nested })
    })
}

struct Describer<'a> {
    cx: &'a dyn Context,
    cpp: bool,
    flags: TypeFlags,
}

#[derive(Clone, Copy)]
struct Nesting {
    level: usize,
    /// In bits, within the outermost struct.
    offset: u64,
    /// How many more levels of nested types are defined in place.
    nested: usize,
}

/// The name that a class has for a type: one of its template parameters or typedefs, or a template
/// of those.
fn local_name(ty: &Type, names: &[(String, Type)], depth: usize) -> Option<String> {
    let same_target =
        |own: &Type| own.target().map(Type::qualifiers) == ty.target().map(Type::qualifiers);
    let same = |(_, own): &&(String, Type)| {
        own.is_same(ty) && own.qualifiers() == ty.qualifiers() && same_target(own)
    };
    let by_own_name = names.iter().find(|(_, own)| own.name().is_some() && own.name() == ty.name());
    if let Some((name, _)) = by_own_name.or_else(|| names.iter().find(same)) {
        return Some(name.clone());
    }
    let arguments = ty.template_arguments();
    let is_template = matches!(ty.kind(), TypeKind::Record(_))
        && depth < 4
        && !names.is_empty()
        && !arguments.is_empty();
    let name = ty.name().filter(|name| {
        is_template
            && arguments.iter().all(|argument| argument.value.is_none())
            && !name.contains(">::")
    })?;
    let rename = |ty: &Type| local_name(ty, names, depth + 1);
    let spelled = arguments
        .iter()
        .map(|argument| Spelling { cpp: true, rename: Some(&rename) }.name(&argument.ty));
    Some(wb_symbols::names::canonical_name(&format!(
        "{}<{}>",
        &name[..name.find('<')?],
        spelled.collect::<Vec<_>>().join(", ")
    )))
}

fn access_name(access: Access) -> &'static str {
    match access {
        Access::Public => "public",
        Access::Protected => "protected",
        Access::Private => "private",
    }
}

/// The lines between a class's braces.
struct Body<'a> {
    describer: &'a Describer<'a>,
    class: &'a Type,
    spelling: Spelling<'a>,
    in_typedefs: Spelling<'a>,
    nesting: Nesting,
    out: String,
    /// The label in force, if labels are needed at all.
    access: Option<Option<Access>>,
    /// The bit after the last field.
    end: u64,
}

impl Describer<'_> {
    fn definition(&self, ty: &Type, nesting: Nesting) -> String {
        ty.complete_from(self.cx.program());
        let (ty, name) = (ty.bare(), ty.name().map(|name| format!("{name} ")).unwrap_or_default());
        match ty.kind() {
            TypeKind::Record(record) if nesting.level < MAX_DEPTH => {
                self.record(ty, record.keyword, nesting)
            }
            TypeKind::Enum(enumeration) => self.enumeration(ty, &name, enumeration, nesting),
            TypeKind::Namespace => format!("namespace {}", name.trim_end()),
            TypeKind::Function(_) => "<unknown return type> ()".to_owned(),
            TypeKind::Flags(fields) => {
                let field = |field: &wb_target::FlagField| match field.bits {
                    1 => format!("    bool {} @{};\n", field.name, field.shift),
                    bits => format!(
                        "    uint32_t {} @{}-{};\n",
                        field.name,
                        field.shift,
                        field.shift + bits - 1
                    ),
                };
                format!("flag {name}{{\n{}}}", fields.iter().map(field).collect::<String>())
            }
            _ => Spelling::new(self.cpp).base_name(ty),
        }
    }

    fn enumeration(
        &self,
        ty: &Type,
        name: &str,
        enumeration: &Enumeration,
        nesting: Nesting,
    ) -> String {
        let margin = " ".repeat(
            4 * nesting.level
                + if self.flags.offsets && nesting.level > 0 { OFFSET_COLUMN } else { 0 },
        );
        let enumerators = enumeration
            .enumerators
            .iter()
            .map(|(own, value)| format!("\n{margin}    {}{own} = {value}", enumeration.prefix));
        let is_cpp = self.cpp && ty.language().is_some_and(|language| language.is_cpp());
        let underlying = match &enumeration.underlying {
            Some(base) if is_cpp => format!(": {} ", Spelling::new(true).name(base.bare())),
            _ => String::new(),
        };
        let body = match enumerators.collect::<Vec<_>>().join(",") {
            none if none.is_empty() => format!("\n{margin}    <no enum values>"),
            some => some,
        };
        format!(
            "enum {}{name}{underlying}{{{body}\n{margin}}}",
            if enumeration.scoped { "class " } else { "" }
        )
    }

    fn record(&self, class: &Type, keyword: RecordKeyword, nesting: Nesting) -> String {
        let arguments = if self.flags.raw { Vec::new() } else { class.template_arguments() };
        let typedefs = class
            .nested_types(|_| !self.flags.raw)
            .into_iter()
            .filter(|nested| matches!(nested.ty.kind(), TypeKind::Typedef(_)));
        let by_argument = arguments
            .iter()
            .filter(|argument| argument.value.is_none())
            .map(|argument| (argument.name.clone(), argument.ty.clone()));
        let local_names: Vec<(String, Type)> = by_argument
            .chain(typedefs.map(|nested| (nested.name, nested.ty)))
            .filter(|(name, _)| !name.is_empty())
            .collect();
        let by_script =
            |ty: &Type| if self.flags.raw { None } else { name_by_script(ty, self.cx, 0) };
        let rename = |ty: &Type| local_name(ty, &local_names, 0).or_else(|| by_script(ty));
        let parameter_count = local_names
            .iter()
            .take_while(|(name, _)| arguments.iter().any(|argument| argument.name == *name))
            .count();
        let rename_parameters = |ty: &Type| local_name(ty, &local_names[..parameter_count], 0);
        let in_typedefs = Spelling { cpp: self.cpp, rename: Some(&rename_parameters) };
        let spelling = Spelling { cpp: self.cpp, rename: Some(&rename) };

        let mut head = format!(
            "{} {}",
            keyword.text(),
            by_script(class)
                .as_deref()
                .or(class.name())
                .map(|name| format!("{name} "))
                .unwrap_or_default()
        );
        let argument = |argument: &wb_symbols::TemplateArgument| {
            let value = crate::operations::template_value(argument, self.cx)
                .map(|value| format_plain(&value?, self.cx));
            format!(
                "{} = {}",
                argument.name,
                value.map_or_else(
                    || Spelling { cpp: true, rename: Some(&by_script) }.name(&argument.ty),
                    Result::unwrap_or_default
                )
            )
        };
        let named: Vec<String> = arguments
            .iter()
            .filter(|own| !own.name.is_empty() && own.value.is_none())
            .map(argument)
            .collect();
        if !named.is_empty() {
            let _ = write!(head, "[with {}] ", named.join(", "));
        }
        for (index, base) in class.bases().iter().enumerate() {
            let lead = if index == 0 { ":" } else { "," };
            let sharing = if base.is_virtual { " virtual" } else { "" };
            head.truncate(head.len() - usize::from(index > 0));
            let _ = write!(
                head,
                "{lead} {}{sharing} {} ",
                access_name(base.access),
                spelling.base_name(&base.ty)
            );
        }
        let mut body = Body {
            describer: self,
            class,
            spelling,
            in_typedefs,
            nesting,
            out: String::new(),
            access: None,
            end: 0,
        };
        body.write(keyword);
        let margin = if self.flags.offsets {
            OFFSET_COLUMN + if nesting.level == 0 { 2 } else { 0 }
        } else {
            0
        };
        format!("{head}{{\n{}{}}}", body.out, " ".repeat(margin + 4 * nesting.level))
    }
}

impl Body<'_> {
    fn line(&mut self, comment: &str, indent: usize, text: &str) {
        let column = if self.describer.flags.offsets { OFFSET_COLUMN } else { 0 };
        let _ = writeln!(
            self.out,
            "{comment:column$}{}{text}",
            " ".repeat(4 * self.nesting.level + indent)
        );
    }

    fn member(&mut self, access: Access, comment: &str, text: &str) {
        if self.access.is_some_and(|current| current != Some(access)) {
            self.access = Some(Some(access));
            self.line("", 2, &format!("{}:", access_name(access)));
        }
        self.line(comment, 4, &format!("{text};"));
    }

    fn gap(&mut self) {
        self.out += if self.out.is_empty() { "" } else { "\n" };
    }

    fn write(&mut self, keyword: RecordKeyword) {
        let class = self.class;
        let flags = self.describer.flags;
        let variants = class.variant_fields();
        let fields: Vec<&Field> =
            class.fields().iter().chain(&variants).filter(|field| !field.artificial).collect();
        let mut methods = class.methods(|_| true);
        methods.retain(|method| !method.artificial);
        let (typedefs, inner): (Vec<_>, Vec<_>) = class
            .nested_types(|_| true)
            .into_iter()
            .partition(|nested| matches!(nested.ty.kind(), TypeKind::Typedef(_)));
        let usual = if keyword == RecordKeyword::Class { Access::Private } else { Access::Public };
        let mut accesses = fields
            .iter()
            .map(|field| field.access)
            .chain(methods.iter().map(|method| method.access))
            .chain(typedefs.iter().map(|nested| nested.access));
        self.access = accesses.any(|access| access != usual).then_some(None);

        if class.fields().is_empty()
            && variants.is_empty()
            && methods.is_empty()
            && typedefs.is_empty()
        {
            self.line(
                "",
                4,
                if class.is_incomplete() { "<incomplete type>" } else { "<no data fields>" },
            );
        }
        self.end = if class.is_dynamic_class() || !class.bases().is_empty() { u64::MAX } else { 0 };
        fields.into_iter().for_each(|field| self.field(field, keyword));
        if flags.methods && !methods.is_empty() {
            self.gap();
            // The overloads of a name are listed together.
            let first_of =
                |method: &Method| methods.iter().position(|other| other.name == method.name);
            let mut sorted: Vec<&Method> = methods.iter().collect();
            sorted.sort_by_key(|method| first_of(method));
            sorted.into_iter().for_each(|method| self.method(method));
        }
        if let Some(nested) = self.nesting.nested.checked_sub(1)
            && inner.iter().any(|ty| !ty.name.is_empty())
        {
            self.gap();
            for ty in inner.iter().filter(|ty| !ty.name.is_empty()) {
                let nesting = Nesting { level: self.nesting.level + 1, offset: 0, nested };
                self.member(ty.access, "", &self.describer.definition(&ty.ty, nesting));
            }
        }
        if flags.typedefs && !typedefs.is_empty() {
            self.gap();
            for typedef in &typedefs {
                let TypeKind::Typedef(target) = typedef.ty.kind() else { continue };
                self.member(
                    typedef.access,
                    "",
                    &format!("typedef {}", self.in_typedefs.declare(target, &typedef.name)),
                );
            }
        }
        if flags.offsets {
            if keyword != RecordKeyword::Union {
                self.hole(class.size() * 8, "padding");
            }
            self.out += "\n";
            self.line("", 4, &format!("/* total size (bytes): {:4} */", class.size()));
        }
    }

    fn hole(&mut self, until: u64, what: &str) {
        let bits = until.saturating_sub(self.end);
        for (count, unit) in
            [(bits % 8, "bit"), (bits / 8, "byte")].into_iter().filter(|(count, _)| *count > 0)
        {
            let _ = writeln!(self.out, "/* XXX {count:2}-{:<15}*/", format!("{unit} {what}"));
        }
    }

    fn offset_comment(&mut self, field: &Field, keyword: RecordKeyword) -> String {
        let hexadecimal = self.describer.flags.hexadecimal;
        let number =
            |value: u64| if hexadecimal { format!("{value:#06x}") } else { format!("{value:6}") };
        let offset = self.nesting.offset.wrapping_add(field.bit_offset);
        let size = number(field.ty.size());
        if keyword == RecordKeyword::Union {
            return format!("/*                {size} */");
        }
        self.hole(field.bit_offset, "hole");
        self.end = field
            .bit_offset
            .saturating_add(field.bit_size.map_or(field.ty.size().saturating_mul(8), u64::from));
        match field.bit_size {
            Some(_) if hexadecimal => {
                format!("/* {}: {:#x} |  {size} */", number(offset / 8), offset % 8)
            }
            Some(_) => format!("/* {}:{:2}   |  {size} */", number(offset / 8), offset % 8),
            None => format!("/* {}      |  {size} */", number(offset / 8)),
        }
    }

    fn field(&mut self, field: &Field, keyword: RecordKeyword) {
        let offsets = self.describer.flags.offsets && !field.is_static;
        let comment = if offsets { self.offset_comment(field, keyword) } else { String::new() };
        let nesting = Nesting {
            level: self.nesting.level + 1,
            offset: self.nesting.offset.wrapping_add(field.bit_offset),
            nested: 0,
        };
        let is_inline = |base: &Type| {
            base.is_record()
                && (base.name().is_none() && self.nesting.level == 0
                    || offsets && matches!(field.ty.unqualified().kind(), TypeKind::Record(_)))
        };
        let mut text =
            self.spelling.declare_with(
                &field.ty,
                &field.name,
                false,
                &mut |base| match base.kind() {
                    TypeKind::Enum(_) if base.name().is_none() => {
                        self.describer.definition(base, nesting)
                    }
                    _ if is_inline(base) => self.describer.definition(base, nesting),
                    _ => self.spelling.base_name(base),
                },
            );
        if let Some(bits) = field.bit_size {
            let _ = write!(text, " : {bits}");
        }
        self.member(
            field.access,
            &comment,
            &format!("{}{text}", if field.is_static { "static " } else { "" }),
        );
    }

    fn method(&mut self, method: &Method) {
        let signature = &method.signature;
        let is_special = method.name.starts_with('~')
            || wb_symbols::names::base_name(&method.name)
                == constructor_name(class_name(self.class));
        let converts = method.name.starts_with("operator ")
            && !method.name.starts_with("operator new")
            && !method.name.starts_with("operator delete");
        let parameters = self.spelling.parameters(signature, signature.artificial);
        let qualifiers = signature.object_qualifiers().text(true);
        let declarator = format!(
            "{}({parameters}){}{qualifiers}",
            method.name,
            if qualifiers.is_empty() { "" } else { " " }
        );
        let text = if is_special || converts {
            declarator
        } else {
            format!("{} {declarator}", self.spelling.name(&signature.result))
        };
        let lead = if method.is_virtual {
            "virtual "
        } else if method.is_static() {
            "static "
        } else {
            ""
        };
        self.member(method.access, "", &format!("{lead}{text}"));
    }
}
