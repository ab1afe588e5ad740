# Making X.509 certificates.
needs = [base_library, crypto]
built = static_library('certificate', dependencies: needs, sources: files(
  'certificate.c'))
certificate_library = declare_dependency(link_with: built, dependencies: needs)
