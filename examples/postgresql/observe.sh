#!/bin/sh
# Prints one object as JSON, or nothing if it does not exist. Its attributes are in $attr_NAME.
set -eu

# psql quotes the variables itself, so no value can become SQL.
ask() {
  printf '%s\n' "$2" | psql --no-psqlrc --quiet --tuples-only --no-align --dbname "$1" \
    -v ON_ERROR_STOP=1 -v name="${attr_name:-}" -v role="${attr_role:-}" \
    -v database="${attr_database:-}" -v schema="${attr_schema:-}"
}

granted() {
  printf '%s' "select json_build_object('privileges',
      array_agg(privilege_type || case when is_grantable then '*' else '' end order by privilege_type))
    from $1 and grantee = (select oid from pg_roles where rolname = :'role') having count(*) > 0"
}

case $1:${attr_object_type:-} in
role:)
  ask postgres "select to_jsonb(r) - 'oid' - 'rolpassword' - 'rolconfig' || jsonb_build_object(
      'has_password', (select rolpassword is not null from pg_authid where oid = r.oid),
      'settings', array(select unnest(rolconfig) order by 1),
      'member_of', array(select roleid::regrole::text from pg_auth_members where member = r.oid order by 1))
    from pg_roles r where rolname = :'name'" ;;
database:)
  ask postgres "select json_build_object('owner', datdba::regrole, 'encoding', encoding,
      'collate', datcollate, 'ctype', datctype, 'is_template', datistemplate,
      'allows_connections', datallowconn, 'connection_limit', datconnlimit)
    from pg_database where datname = :'name'" ;;
schema:)
  ask postgres "select json_build_object('owner', nspowner::regrole, 'grants',
      array(select grantee::regrole || ' ' || privilege_type || case when is_grantable then '*' else '' end
        from aclexplode(nspacl) where grantee <> nspowner order by 1))
    from pg_namespace where nspname = :'name'" ;;
grant:database)
  ask postgres "$(granted "pg_database, aclexplode(datacl) where datname = :'database'")" ;;
grant:schema)
  exists=$(ask postgres "select 1 from pg_database where datname = :'database'")
  [ -z "$exists" ] ||
    ask "${attr_database:-}" "$(granted "pg_namespace, aclexplode(nspacl) where nspname = :'schema'")" ;;
esac
