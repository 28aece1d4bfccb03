"""All the SQL of an audit, and no judgement."""
