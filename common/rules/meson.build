# Network rules, and the one engine that gives verdicts on them.
needs = [base_library]
built = static_library('rules', dependencies: needs, sources: files(
  'address.c', 'fake-ip.c', 'known-secrets.c', 'proxy.c', 'resolve.c', 'rule-kinds.c', 'rule.c', 'search.c',
  'standin.c', 'verdict.c', 'web-path.c', 'web-rule.c', 'web-verdict.c'))
rules_library = declare_dependency(link_with: built, dependencies: needs)
