from chalk.testing.tool_packs import ToolPackContract


class TestSqlite(ToolPackContract):
    pack = "sqlite"
    examples = {"query": {"database": "shop.db", "sql": "create table if not exists orders (item)"}}
