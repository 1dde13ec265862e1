"""From syntax trees to operator trees.

`binder` resolves names and types into a logical plan (`plans`, `expressions`); `rules`
rewrites it; `physical` chooses access paths, join order and join methods by cost; `explain`
prints the result; `stored` keeps bound expressions and views in the catalog.
"""
