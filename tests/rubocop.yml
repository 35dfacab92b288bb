AllCops:
  TargetRubyVersion: 3.1
  DisabledByDefault: true
  SuggestExtensions: false
Layout:
  Enabled: true
Lint:
  Enabled: true
