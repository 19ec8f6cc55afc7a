//! Divides what Pulumi prints among the scenarios of a pack.

use itertools::Itertools;

use crate::engine::batch::{Batch, Member};
use crate::scenario::SECRET;

/// Pulumi prints a resource's outputs when it is done, with no heading, and so perhaps under another
/// resource. A secret there goes to the scenarios whose `events` have it in plain text.
pub(super) fn read(stdout: &str, events: &str, batch: &mut Batch<'_>) {
    let tags = batch.members.iter().map(Member::tag).collect_vec();
    let (mut headed, mut is_outputs) = (String::new(), false);
    for line in stdout.lines() {
        is_outputs = (is_outputs || line.trim() == "--outputs:--")
            && !tags.iter().any(|tag| line.contains(tag));
        if !is_outputs || tags.len() == 1 {
            headed.extend([line, "\n"]);
            continue;
        }
        let secrets = line.split('"').filter(|text| text.contains(SECRET)).collect_vec();
        let has_secret = |event: &&str| secrets.iter().any(|text| event.contains(text));
        for (member, tag) in batch.members.iter_mut().zip(&tags).filter(|_| !secrets.is_empty()) {
            if events.lines().filter(has_secret).any(|event| event.contains(tag)) {
                member.said.printed.extend([line, "\n"]);
            }
        }
    }
    batch.note_printed(&headed);
}
