passes_test = executable('passes_test',
  'attention_test.cpp', 'formulas_test.cpp', 'fusion_test.cpp', 'integers_test.cpp', 'pools_test.cpp',
  'products_test.cpp', 'pruned_test.cpp', 'structure_test.cpp', 'weight_only_test.cpp',
  dependencies: test_support,
  override_options: test_options,
)
test('passes', passes_test)
