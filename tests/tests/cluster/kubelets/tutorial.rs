//! Runs the `sh` blocks of the tutorial in one shell, and looks for its `text` blocks in the output.

use anyhow::Result;
use itertools::Itertools;

use super::Site;
use crate::terminal::{Terminal, squeeze};

const TUTORIAL: &str = include_str!("../../../../docs/tutorial.md");

fn blocks(language: &str) -> impl Iterator<Item = &str> {
    let fenced = TUTORIAL.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[tokio::test]
async fn the_tutorial_prints_what_it_says() -> Result<()> {
    let Some(site) = Site::new(3, &[]).await? else { return Ok(()) };
    site.kubectl("wait queue/default --for=create").await?;
    let reader = Terminal::of_admin(&site.cluster).await?;
    let output = reader.run(&format!("exec 2>&1\n{}", blocks("sh").join(""))).await?;

    let mut rest = output.as_str();
    // An ellipsis stands for what differs from run to run.
    for piece in
        blocks("text").map(squeeze).collect_vec().iter().flat_map(|it| it.split(['\n', '…']))
    {
        let Some((_, after)) = rest.split_once(piece) else {
            panic!("{piece:?} is not in its place in:\n{output}")
        };
        rest = after;
    }
    assert!(rest.len() < output.len());
    Ok(())
}
