//! `hone help` prints the options of a command, or a page of the manual.

use clap::{Args, Command};

use crate::cli::describe::table;
use crate::cli::manual::ManualPage;
use crate::cli::print;
use crate::error::{Problem, Result, bail};
use crate::text;

const MAX_QUOTED_CHARS: usize = 60;

#[derive(Args)]
pub(super) struct HelpArgs {
    /// A command, or a page of the manual [default: list both]
    topic: Vec<String>,
}

impl HelpArgs {
    /// `hone` is the definition of the whole command line. A name that is both a command and a page gives both.
    pub(super) fn run(self, mut hone: Command) -> Result<()> {
        hone.build();
        let pages = ManualPage::all();
        if self.topic.is_empty() {
            let topics = table(pages.iter().map(|page| [format!("  {}", page.topic), page.title().into()]));
            print::result(format!("{}\nThe manual, for `hone help TOPIC`:\n{topics}", hone.render_help()));
            return Ok(());
        }

        let name = self.topic.join(" ").to_lowercase();
        let command = name.split(' ').try_fold(&hone, |parent, word| parent.find_subcommand(word));
        let mut parts = Vec::new();
        parts.extend(command.cloned().map(|mut command| command.render_long_help().to_string()));
        parts.extend(pages.iter().find(|page| page.topic == name).map(ManualPage::for_terminal));
        if parts.is_empty() {
            let longer_topics: Vec<&str> =
                pages.iter().map(|page| page.topic).filter(|topic| topic.starts_with(&format!("{name}-"))).collect();
            if !longer_topics.is_empty() {
                let hint = format!("name one of: {}", longer_topics.join(", "));
                bail!(Problem::bad_input(format!("`{name}` is only the start of a topic"), hint));
            }
            let known = hone.get_subcommands().map(Command::get_name).chain(pages.iter().map(|page| page.topic));
            let nearest = text::nearest(&name, known).unwrap_or_default();
            let what = format!("there is no command or topic `{}`", text::one_line(&name, MAX_QUOTED_CHARS));
            bail!(Problem::bad_input(
                what,
                format!("the nearest is `hone help {nearest}`; `hone help` lists them all")
            ));
        }
        print::result(parts.join("\n"));
        Ok(())
    }
}
