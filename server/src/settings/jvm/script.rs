//! Follows the variable assignments of a shell script without executing it.
//!
//! No condition is evaluated. An assignment that may or may not run leaves the part of the value
//! that it changes unresolved, which matters only if that part can hold a server setting.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use super::lexer::{self, Modifier, Part, Token, Word};
use super::value::{Content, FlagKind, Value};
use super::{FLAG_VARIABLES, build_hidden_error};
use crate::settings::{Place, Result};

/// Limits recursion through `source` and function calls.
const MAX_CALL_DEPTH: usize = 16;
/// Limits the total size of the values that are copied, which a short script can keep doubling.
const MAX_WORK_BYTES: usize = 64 << 20;
const TOKEN_WORK_BYTES: usize = 64;

pub type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

pub struct Interpreter<'a> {
    pub variables: BTreeMap<String, Value>,
    read_file: ReadFile<'a>,
    functions: BTreeMap<String, Body>,
    call_depth: usize,
    work_bytes: usize,
}

/// A script, or a function in it.
#[derive(Clone)]
struct Body {
    path: Rc<Path>,
    tokens: Rc<[Token]>,
    range: Range<usize>,
}

/// Where a command is, and whether it is certain to run.
#[derive(Clone, Copy)]
struct Context<'a> {
    path: &'a Path,
    is_conditional: bool,
}

impl Context<'_> {
    fn locate(self, line: usize) -> Place {
        Place { file: self.path.to_owned(), line: Some(line) }
    }
}

impl<'a> Interpreter<'a> {
    pub fn new(variables: BTreeMap<String, Value>, read_file: ReadFile<'a>) -> Self {
        Self { variables, read_file, functions: BTreeMap::new(), call_depth: 0, work_bytes: 0 }
    }

    pub fn follow_script(&mut self, path: &Path, text: &str, is_conditional: bool) -> Result<()> {
        let tokens = lexer::tokenize(text).map_err(|error| {
            let place = Place { file: path.to_owned(), line: Some(error.line) };
            place.error(format!("cannot read the JVM flags: {}; correct the script", error.problem))
        })?;
        self.add_work(text.len(), || Place::file(path))?;
        let body = Body { path: path.into(), range: 0..tokens.len(), tokens: tokens.into() };
        self.follow_body(&body, is_conditional)
    }

    fn follow_body(&mut self, body: &Body, mut is_conditional: bool) -> Result<()> {
        self.add_work(body.range.len() * TOKEN_WORK_BYTES, || Place::file(&*body.path))?;
        let tokens = &body.tokens[..body.range.end];
        // For each open block: the word that closes it, and whether its commands may not run.
        let mut blocks: Vec<(&str, bool)> = Vec::new();
        let (mut index, mut is_chained) = (body.range.start, false);
        while let Some(token) = tokens.get(index) {
            index += 1;
            let closer = blocks.last().map(|(closer, _)| *closer);
            let may_not_run = is_chained || blocks.last().is_some_and(|(_, flag)| *flag);
            let word = match token {
                Token::Word(word) => word,
                Token::Separator => {
                    // A chain continues after a line break.
                    is_chained &= index >= 2 && !is_command_end(&tokens[index - 2]);
                    continue;
                }
                Token::Chain => {
                    is_chained = true;
                    continue;
                }
                Token::OpenParenthesis => {
                    blocks.push((")", true));
                    continue;
                }
                Token::CloseParenthesis => {
                    // Otherwise it ends a pattern of `case`.
                    blocks.pop_if(|(closer, _)| *closer == ")");
                    continue;
                }
            };
            if let Some((name, range)) = find_function(tokens, index - 1) {
                index = range.end + 1;
                self.functions.insert(name.to_owned(), Body { range, ..body.clone() });
                continue;
            }
            match word.as_literal() {
                Some("if") => blocks.push(("fi", true)),
                Some("while" | "until") => blocks.push(("done", true)),
                Some("{") => blocks.push(("}", may_not_run)),
                Some("then" | "elif" | "else" | "do" | "!") => {}
                literal if literal.is_some() && literal == closer => _ = blocks.pop(),
                literal => {
                    let words: Vec<_> = tokens[index - 1..].iter().map_while(as_word).collect();
                    index += words.len() - 1;
                    match literal {
                        Some("for" | "select") => blocks.push(("done", true)),
                        Some("case") => blocks.push(("esac", true)),
                        Some("return") if !may_not_run => return Ok(()),
                        Some("return") => is_conditional = true,
                        _ => {}
                    }
                    let is_conditional = is_conditional || may_not_run;
                    self.follow_command(&words, Context { path: &body.path, is_conditional })?;
                }
            }
        }
        blocks.last().map_or(Ok(()), |(closer, _)| {
            let problem = format!("cannot read the JVM flags: `{closer}` is missing at the end");
            Err(Place::file(&*body.path).error(problem))
        })
    }

    fn follow_command(&mut self, words: &[&Word], context: Context) -> Result<()> {
        let assignment_count = words.iter().map_while(|word| split_assignment(word)).count();
        let (assignments, command) = words.split_at(assignment_count);
        let Some((command, arguments)) = command.split_first() else {
            return assignments.iter().try_for_each(|word| self.follow_assignment(word, context));
        };
        let place = context.locate(command.line);
        let name = self.expand_parts(&command.parts, context)?.to_text().unwrap_or_default();
        let names = arguments.iter().filter_map(|word| word.as_literal());
        let is_declaration =
            ["export", "declare", "typeset", "readonly", "local"].contains(&&*name);
        if is_declaration || name.starts_with('-') || FLAG_VARIABLES.contains(&&*name) {
            self.reject_stray_flags(&words[assignment_count..], context)?;
        }
        match &*name {
            _ if is_declaration => {
                let is_conditional = context.is_conditional || name == "local";
                let context = Context { is_conditional, ..context };
                arguments.iter().try_for_each(|word| self.follow_assignment(word, context))
            }
            "unset" => {
                for name in names {
                    match context.is_conditional {
                        true => self.assign(name, Value::default(), context, command.line)?,
                        false => _ = self.variables.remove(name),
                    }
                }
                Ok(())
            }
            "read" | "readarray" | "mapfile" | "for" | "select" | "printf" => {
                let value = Value::new(Content::Opaque { mentions_flag: false }, place);
                names
                    .filter(|name| lexer::measure_name(name) == name.len())
                    .for_each(|name| _ = self.variables.insert(name.to_owned(), value.clone()));
                Ok(())
            }
            "eval" => Err(build_hidden_error(&place, "`eval`")),
            "." | "source" => match arguments.first() {
                Some(path) => self.follow_source(path, context),
                None => Ok(()),
            },
            _ => match self.functions.get(&name).cloned() {
                Some(body) => self.call(&place, |it| it.follow_body(&body, context.is_conditional)),
                // `: ${NAME:=default}` assigns while it expands.
                None => arguments
                    .iter()
                    .try_for_each(|word| self.expand_parts(&word.parts, context).map(drop)),
            },
        }
    }

    /// `JVMFLAGS=-Xmx1g -Dzookeeper...` assigns only the first flag, which nobody intends.
    fn reject_stray_flags(&mut self, words: &[&Word], context: Context) -> Result<()> {
        for word in words.iter().filter(|word| split_assignment(word).is_none()) {
            for flag in self.expand_parts(&word.parts, context)?.to_flags() {
                match flag.kind {
                    FlagKind::Property { name, .. } => {
                        return Err(context.locate(word.line).error(format!(
                            "-D{} is not part of an assignment; write NAME=\"all flags\", with no \
                             space around the =",
                            name.escape_debug()
                        )));
                    }
                    FlagKind::Hidden(cause) => return Err(build_hidden_error(&flag.place, cause)),
                    FlagKind::Omitted(_) => {}
                }
            }
        }
        Ok(())
    }

    fn follow_source(&mut self, path: &Word, context: Context) -> Result<()> {
        let place = context.locate(path.line);
        let Some(path) = self.expand_parts(&path.parts, context)?.to_text() else {
            return Err(build_hidden_error(&place, "a sourced file whose path is unresolved"));
        };
        match (self.read_file)(path.as_ref()) {
            Ok(text) => self
                .call(&place, |it| it.follow_script(path.as_ref(), &text, context.is_conditional)),
            // As in `[ -f FILE ] && . FILE`.
            Err(error) if error.kind() == ErrorKind::NotFound && context.is_conditional => Ok(()),
            Err(error) => Err(build_hidden_error(
                &place,
                format!("the sourced file {path:?}, which cannot be read ({error}),"),
            )),
        }
    }

    fn call(&mut self, place: &Place, follow: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.call_depth == MAX_CALL_DEPTH {
            let cause = format!("a script or function nested over {MAX_CALL_DEPTH} calls deep");
            return Err(build_hidden_error(place, cause));
        }
        self.call_depth += 1;
        let result = follow(self);
        self.call_depth -= 1;
        result
    }

    /// Ignores a `word` that is not an assignment, such as an option of `declare`.
    fn follow_assignment(&mut self, word: &Word, context: Context) -> Result<()> {
        let Some((name, is_append, text)) = split_assignment(word) else { return Ok(()) };
        let mut value = self.variables.get(name).filter(|_| is_append).cloned().unwrap_or_default();
        if !text.is_empty() {
            value.0.extend(Value::new(Content::Text(text.into()), context.locate(word.line)).0);
        }
        value.0.extend(self.expand_parts(&word.parts[1..], context)?.0);
        self.assign(name, value, context, word.line)
    }

    fn assign(
        &mut self,
        name: &str,
        mut value: Value,
        context: Context,
        line: usize,
    ) -> Result<()> {
        if context.is_conditional {
            let previous = self.variables.remove(name).unwrap_or_default();
            self.add_work(previous.measure_size(), || context.locate(line))?;
            value = previous.merge(&value, context.locate(line));
        }
        self.add_work(value.measure_size(), || context.locate(line))?;
        self.variables.insert(name.to_owned(), value);
        Ok(())
    }

    fn expand_parts(&mut self, parts: &[Part], context: Context) -> Result<Value> {
        let mut value = Value::default();
        for part in parts {
            let (Part::Text { line, .. } | Part::Variable { line, .. } | Part::Opaque { line, .. }) =
                *part;
            let expanded = match part {
                Part::Text { text, .. } => {
                    Value::new(Content::Text(text.as_str().into()), context.locate(line))
                }
                &Part::Opaque { mentions_flag, .. } => {
                    Value::new(Content::Opaque { mentions_flag }, context.locate(line))
                }
                Part::Variable { name, modifier, .. } => {
                    self.expand_variable(name, modifier.as_ref(), context, line)?
                }
            };
            self.add_work(expanded.measure_size(), || context.locate(line))?;
            value.0.extend(expanded.0);
        }
        Ok(value)
    }

    fn expand_variable(
        &mut self,
        name: &str,
        modifier: Option<&Modifier>,
        context: Context,
        line: usize,
    ) -> Result<Value> {
        let stored = self.variables.get(name).cloned();
        let Some(modifier) = modifier.filter(|modifier| modifier.operator != '?') else {
            return Ok(match stored {
                Some(value) => value,
                // Scripts append to these whether or not they are set.
                None if FLAG_VARIABLES.contains(&name) || name == "JAVA_OPTS" => Value::default(),
                None => Value::new(Content::Unset(name.into()), context.locate(line)),
            });
        };
        let is_missing = match stored.as_ref().map(Value::is_empty) {
            None => Some(true),
            Some(is_empty) => is_empty.map(|is_empty| is_empty && modifier.treats_empty_as_unset),
        };
        let word = self.expand_parts(&modifier.word.parts, context)?;
        let (if_missing, if_present) = match modifier.operator {
            '+' => (Value::default(), word),
            _ => (word, stored.unwrap_or_default()),
        };
        let value = match is_missing {
            Some(true) => if_missing,
            Some(false) => if_present,
            None => if_present.merge(&if_missing, context.locate(line)),
        };
        if modifier.operator == '=' {
            self.assign(name, value.clone(), context, line)?;
        }
        Ok(value)
    }

    fn add_work(&mut self, bytes: usize, locate: impl FnOnce() -> Place) -> Result<()> {
        self.work_bytes += bytes;
        (self.work_bytes <= MAX_WORK_BYTES).ok_or_else(|| {
            let cause = format!("a script that expands to over {MAX_WORK_BYTES} bytes");
            build_hidden_error(&locate(), cause)
        })
    }
}

fn as_word(token: &Token) -> Option<&Word> {
    if let Token::Word(word) = token { Some(word) } else { None }
}

fn is_command_end(token: &Token) -> bool {
    matches!(token, Token::Word(_) | Token::CloseParenthesis)
}

/// For `NAME=text...` or `NAME+=text...`: the name, whether it appends, and the text.
fn split_assignment(word: &Word) -> Option<(&str, bool, &str)> {
    let Part::Text { text, .. } = word.parts.first()? else { return None };
    let (name, rest) = text.split_at(lexer::measure_name(text));
    let (operator, text) = rest.split_once('=')?;
    (!name.is_empty() && ["", "+"].contains(&operator)).then_some((name, operator == "+", text))
}

/// The name and the body of the function that is defined at `tokens[start]`, if one is. A body
/// that is not closed extends to the last token.
fn find_function(tokens: &[Token], start: usize) -> Option<(&str, Range<usize>)> {
    let get_literal = |index: usize| as_word(tokens.get(index)?)?.as_literal();
    let has_keyword = get_literal(start) == Some("function");
    let mut index = start + usize::from(has_keyword);
    let name = get_literal(index)?;
    index += 1;
    match tokens.get(index..index + 2) {
        Some([Token::OpenParenthesis, Token::CloseParenthesis]) => index += 2,
        _ => has_keyword.then_some(())?,
    }
    index += tokens[index..].iter().take_while(|token| **token == Token::Separator).count();
    (get_literal(index) == Some("{")).then_some(())?;
    let mut open_count = 0;
    let end = (index..tokens.len()).find(|&index| {
        open_count += i32::from(get_literal(index) == Some("{"));
        open_count -= i32::from(get_literal(index) == Some("}"));
        open_count == 0
    });
    Some((name, index + 1..end.unwrap_or(tokens.len())))
}
