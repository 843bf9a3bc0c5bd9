//! A shell variable's value, parts of which may be unresolved, and the JVM flags in it.

use std::rc::Rc;

use super::names::{self, Usage};
use crate::settings::Place;

/// An unset variable with one of these in its name probably held flags that restrict access.
const SECURITY_NAME_PARTS: [&str; 7] = ["AUTH", "JAAS", "KERB", "SASL", "SECUR", "SSL", "TLS"];

#[derive(Clone, Default, PartialEq)]
pub struct Value(pub Vec<Segment>);

#[derive(Clone, PartialEq)]
pub struct Segment {
    pub content: Content,
    pub place: Rc<Place>,
}

#[derive(Clone, PartialEq)]
pub enum Content {
    Text(Rc<str>),
    /// A reference to the unset variable of this name.
    Unset(Rc<str>),
    /// The result of a command. `mentions_flag`: the command's text has a `-D`.
    Opaque {
        mentions_flag: bool,
    },
    /// Text that depends on a condition, and the flags that it may hold.
    Conditional(Rc<[Flag]>),
}

#[derive(Clone, PartialEq)]
pub struct Flag {
    pub kind: FlagKind,
    pub place: Place,
}

#[derive(Clone, PartialEq)]
pub enum FlagKind {
    /// `-Dname=value`. The error is what the value depends on.
    Property { name: String, value: Result<String, &'static str> },
    /// Something that may hold any flag, and what it is.
    Hidden(String),
    /// The name of an unset variable that stands for whole flags. A shell expands it to nothing.
    Omitted(String),
}

impl Content {
    fn describe_dependency(&self) -> Option<&'static str> {
        match self {
            Self::Text(_) => None,
            Self::Unset(_) => Some("an unset variable"),
            Self::Opaque { .. } => Some("a command substitution or another shell expansion"),
            Self::Conditional(_) => Some("a condition"),
        }
    }
}

impl Value {
    pub fn new(content: Content, place: Place) -> Self {
        Self(vec![Segment { content, place: place.into() }])
    }

    pub fn to_text(&self) -> Option<String> {
        let texts = self.0.iter().map(|segment| match &segment.content {
            Content::Text(text) => Some(&**text),
            _ => None,
        });
        texts.collect()
    }

    /// Whether a shell would find it empty, or `None` if only a shell can tell.
    pub fn is_empty(&self) -> Option<bool> {
        let mut is_empty = Some(true);
        for segment in &self.0 {
            match &segment.content {
                Content::Text(text) if !text.is_empty() => return Some(false),
                Content::Text(_) | Content::Unset(_) => {}
                Content::Opaque { .. } | Content::Conditional(_) => is_empty = None,
            }
        }
        is_empty
    }

    /// A measure of the time that it takes to split the value into flags.
    pub fn measure_size(&self) -> usize {
        let measure = |segment: &Segment| match &segment.content {
            Content::Text(text) | Content::Unset(text) => text.len(),
            Content::Opaque { .. } => 0,
            Content::Conditional(flags) => flags.len() * size_of::<Flag>(),
        };
        self.0.iter().map(|segment| size_of::<Segment>() + measure(segment)).sum()
    }

    /// A value that is `self` or `other`, depending on a condition at `place`. What both start
    /// and end with stays resolved, so that appending a heap size affects no other flag.
    pub fn merge(&self, other: &Self, place: Place) -> Self {
        let (first, second) = (&self.0[..], &other.0[..]);
        let prefix_len = first.iter().zip(second).take_while(|(a, b)| a == b).count();
        let (prefix, first, second) =
            (&first[..prefix_len], &first[prefix_len..], &second[prefix_len..]);
        let reversed = first.iter().rev().zip(second.iter().rev());
        let suffix_len = reversed.take_while(|(a, b)| a == b).count();
        let (first, suffix) = first.split_at(first.len() - suffix_len);
        let alternatives = [first, &second[..second.len() - suffix_len]];
        if alternatives.iter().all(|segments| segments.is_empty()) {
            return self.clone();
        }

        let mut flags: Vec<_> = alternatives.into_iter().flat_map(split_flags).collect();
        for flag in &mut flags {
            if let FlagKind::Property { value, .. } = &mut flag.kind {
                *value = Err("a condition");
            }
            // For a flag from the environment, the condition's line is the one to change.
            if flag.place.line.is_none() {
                flag.place = place.clone();
            }
        }
        let place = Rc::new(place);
        let build_segment = |content| Segment { content, place: place.clone() };
        let build_blank = |edges: [Option<&Segment>; 2], is_blank: fn(&str) -> bool| {
            let mut edges = edges.into_iter().flatten();
            edges
                .all(|edge| matches!(&edge.content, Content::Text(text) if is_blank(text)))
                .then(|| build_segment(Content::Text(" ".into())))
        };
        let mut segments = prefix.to_vec();
        segments.extend(build_blank(alternatives.map(<[_]>::first), |text| {
            text.starts_with(char::is_whitespace)
        }));
        segments.push(build_segment(Content::Conditional(flags.into())));
        segments.extend(build_blank(alternatives.map(<[_]>::last), |text| {
            text.ends_with(char::is_whitespace)
        }));
        segments.extend_from_slice(suffix);
        Self(segments)
    }

    /// The flags that may concern the server. Words end at whitespace, as in `zkServer.sh`.
    pub fn to_flags(&self) -> Vec<Flag> {
        split_flags(&self.0)
    }
}

/// One whitespace-delimited word of a value.
#[derive(Default)]
struct Argument<'a> {
    place: Option<&'a Place>,
    /// The resolved text, without the unresolved segments.
    text: String,
    /// Each unresolved segment, with its offset in `text`.
    unresolved: Vec<(usize, &'a Segment)>,
}

fn split_flags(segments: &[Segment]) -> Vec<Flag> {
    let (mut flags, mut argument) = (Vec::new(), Argument::default());
    for segment in segments {
        let Content::Text(text) = &segment.content else {
            argument.unresolved.push((argument.text.len(), segment));
            continue;
        };
        for character in text.chars() {
            if character.is_whitespace() {
                std::mem::take(&mut argument).append_flags(&mut flags);
            } else {
                argument.place.get_or_insert(&segment.place);
                argument.text.push(character);
            }
        }
    }
    argument.append_flags(&mut flags);
    flags
}

impl Argument<'_> {
    fn append_flags(self, flags: &mut Vec<Flag>) {
        let mut push = |kind, place: &Place| flags.push(Flag { kind, place: place.clone() });
        for &(offset, Segment { content, place }) in &self.unresolved {
            match content {
                Content::Conditional(possible) => {
                    possible.iter().for_each(|flag| push(flag.kind.clone(), &flag.place))
                }
                Content::Opaque { mentions_flag } if *mentions_flag || offset == 0 => {
                    let cause = content.describe_dependency().unwrap_or_default();
                    push(FlagKind::Hidden(cause.into()), place)
                }
                Content::Unset(name) if self.text.is_empty() => {
                    if SECURITY_NAME_PARTS.iter().any(|part| name.to_uppercase().contains(part)) {
                        push(FlagKind::Hidden(format!("the unset variable ${name}")), place)
                    } else {
                        push(FlagKind::Omitted(name.to_string()), place)
                    }
                }
                _ => {}
            }
        }

        let Some(place) = self.place else { return };
        if ["@", "-XX:VMOptionsFile="].iter().any(|prefix| self.text.starts_with(prefix)) {
            return push(FlagKind::Hidden("a JVM argument file".into()), place);
        }
        let Some(property) = self.text.strip_prefix("-D") else { return };
        let (name, value) = property.split_once('=').unwrap_or((property, ""));
        // Before the `-D`, an unset variable is empty, and a condition was reported above.
        let inner = self.unresolved.iter().find(|(offset, _)| *offset > 0);
        let dependency = inner.and_then(|(_, segment)| segment.content.describe_dependency());
        if let Some((offset, _)) = inner
            && *offset <= "-D".len() + name.len()
        {
            if names::may_start_server_property(self.text.get(2..*offset).unwrap_or_default()) {
                let cause = dependency.unwrap_or_default();
                push(FlagKind::Hidden(format!("a property name that depends on {cause}")), place);
            }
        } else if names::classify_property(name) != Usage::Unrelated {
            let value = dependency.map_or_else(|| Ok(value.to_owned()), Err);
            push(FlagKind::Property { name: name.to_owned(), value }, place);
        }
    }
}
