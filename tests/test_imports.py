from graphlib import TopologicalSorter

import grimp


def test_no_imports_run_in_a_circle():
    graph = grimp.build_graph("dgbench", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100  # a circle raises
