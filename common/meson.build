# Each library uses only those before it.
subdir('base')
subdir('rules')
subdir('protocol')
subdir('system')
subdir('client')
subdir('certificate')
subdir('trees')
subdir('patch')
