//! PTX text to tokens.

use logos::{Lexer, Logos};

use crate::error::{Result, invalid, over_limit};
use crate::limits;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\v]+")]
// The rest of a line: comments, the preprocessor's line marks, and the DWARF of early compilers.
#[logos(skip(r"(//|#line |# [0-9]|@@DWARF)[^\r\n]*", allow_greedy = true))]
pub enum Kind {
    #[regex(r"[a-zA-Z_$][a-zA-Z0-9_$]*|%[a-zA-Z0-9_$]+")]
    Name,
    /// A directive, a modifier or a selector, with its dot.
    #[regex(r"\.[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*")]
    Dotted,
    #[regex(r"(0[xX][0-9a-fA-F]+|0[bB][01]+|[0-9]+)U?")]
    Integer,
    #[regex(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")]
    FloatBits,
    #[regex(r"[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+")]
    Decimal,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text,
    #[regex(r"[-+*/%&|^~!?:;,=<>@(){}\[\]]|<<|>>|<=|>=|==|!=|&&|\|\|")]
    Sign,
    #[token("/*", rest_of_comment)]
    Comment,
}

fn rest_of_comment(lexer: &mut Lexer<Kind>) -> bool {
    lexer.remainder().find("*/").map(|length| lexer.bump(length + 2)).is_some()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// A byte offset.
    pub at: u32,
}

/// This lets a string stand for a token in the grammar.
impl PartialEq<&str> for Token<'_> {
    fn eq(&self, text: &&str) -> bool {
        self.text == *text
    }
}

/// Takes their number from `room`, which is what the module has left.
pub fn tokens<'a>(text: &'a str, room: &mut usize) -> Result<Vec<Token<'a>>> {
    let mut tokens = Vec::new();
    for (kind, span) in Kind::lexer(text).spanned() {
        let at = span.start as u32;
        match kind {
            Ok(Kind::Comment) => {}
            Ok(_) if tokens.len() == *room => return Err(over_limit("too many tokens", limits::TOKENS).at(at)),
            Ok(_) if span.len() > limits::NAME_BYTES => {
                return Err(over_limit("too many bytes in one name, number or string", limits::NAME_BYTES).at(at));
            }
            Ok(kind) => tokens.push(Token { kind, text: &text[span], at }),
            Err(()) => {
                let message = match text[span.start..].chars().next().unwrap_or_default() {
                    '/' => "this comment never ends".into(),
                    '"' => "this string never ends".into(),
                    other => format!("the character {other:?} has no meaning in PTX"),
                };
                return Err(invalid(message).at(at));
            }
        }
    }
    *room -= tokens.len();
    Ok(tokens)
}
