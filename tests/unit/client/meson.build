uses = ['client/fleet', 'client/formats', 'client/view', 'common']
tests = {
  'comparison': [],
  'findings': [],
  'timeline': [],
  'rendering': [],
  'series': [],
  'backlog': [],
  'scraped-profile': [],
  'view': [],
}
