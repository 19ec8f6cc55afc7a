//! `import` blocks.

use itertools::Itertools;

use super::Draft;
use super::address::instance_key;
use super::syntax::{Block, Expr, call, text, word};
use crate::cloud::imported_id;
use crate::scenario::origin::{Piece, importer_of, pieces};
use crate::scenario::{Fields, ID, ImportForm, Origin, Resource, Schema, address};

fn import(to: String, how: (&str, Expr)) -> Block {
    Block::new("import", &[]).arguments([("to", word(to)), how])
}

impl Draft<'_> {
    pub(super) fn import_blocks(&mut self, resource: &Resource) -> Vec<Block> {
        let writer = self.writer;
        if let Some(Schema { origin: Some(origin), attributes, .. }) =
            writer.schemas.get(&resource.kind)
        {
            return self.import_from_sibling(resource, origin, attributes);
        }
        let all = writer.step().instances(&resource.name);
        if resource.import_form == ImportForm::ForEach {
            return self.import_for_each(&all).into_iter().collect();
        }
        let adopted =
            all.iter().enumerate().filter(|(at, _)| resource.imports_instance(*at, all.len()));
        let block = |(_, instance): (usize, &String)| {
            let id = text(imported_id(instance));
            let how = match resource.import_form {
                ImportForm::ComputedId => (ID, call("trimspace", [self.local("", id)])),
                ImportForm::Identity => ("identity", Expr::Object(vec![(ID.into(), id)])),
                _ => (ID, id),
            };
            import(writer.address(instance), how)
        };
        adopted.map(block).collect()
    }

    /// One block for all `instances`, over a map from each id to the keys in its address.
    fn import_for_each(&self, instances: &[String]) -> Option<Block> {
        let keys = |instance: &String| {
            let keys = address::hops(instance).into_iter().filter_map(|(_, key)| key);
            (imported_id(instance), Expr::Tuple(keys.map(instance_key).collect()))
        };
        let mut position = 0..;
        let to = self.writer.address_with(instances.first()?, 0, &mut |_| {
            word("each.value").index(word(position.next().unwrap_or_default()))
        });
        let collection = Expr::Object(instances.iter().map(keys).collect());
        let arguments = [("for_each", collection), ("to", word(to)), (ID, word("each.key"))];
        Some(Block::new("import", &[]).arguments(arguments))
    }

    /// A real provider has no pre-existing object to import, so a second resource block imports the
    /// object that the first one created.
    fn import_from_sibling(
        &mut self,
        resource: &Resource,
        origin: &Origin,
        attributes: &Fields,
    ) -> Vec<Block> {
        let own = self.writer.address(&resource.name);
        let part = |piece| match piece {
            Piece::Text(literal) => text(literal),
            Piece::Name(name) if attributes.get(name).is_some_and(|own| own.sensitive) => {
                call("nonsensitive", [word(&own).attribute(name)])
            }
            Piece::Name(name) => word(&own).attribute(name),
        };
        let parts = pieces(origin.import_id.as_deref().unwrap_or("${id}")).into_iter().map(part);
        let id = parts
            .exactly_one()
            .unwrap_or_else(|all| call("join", [text(""), Expr::Tuple(all.collect())]));
        let identity =
            origin.identity.iter().map(|name| (name.clone(), word(&own).attribute(name)));
        let how = match resource.import_form {
            ImportForm::Identity => ("identity", Expr::Object(identity.collect())),
            _ => (ID, id),
        };
        vec![
            import(importer_of(&own), how),
            self.resource(&Resource { name: importer_of(&resource.name), ..resource.clone() }),
        ]
    }
}
