// Imports point down these lists and never up, types included. Folders in one entry do not import each other.
const ORDERS = {
  src: [
    ['entries'],
    ['cli'],
    ['dashboard', 'testing', 'move'],
    ['supervisor'],
    ['worker'],
    ['monitor'],
    ['client'],
    ['transactions'],
    ['features'],
    ['enqueue'],
    ['lifecycle'],
    ['config'],
    ['store'],
    ['job'],
    ['support'],
  ],
  'src/worker': [['background'], ['loop'], ['execution'], ['runtime']],
};

const layerRules = Object.entries(ORDERS).flatMap(([parent, layers]) =>
  layers.flatMap((layer, depth) =>
    layer.flatMap((folder) => {
      const barred = layers
        .slice(0, depth + 1)
        .flat()
        .filter((other) => other !== folder);
      const to = { path: `^${parent}/(${barred.join('|')})/` };
      return barred.length > 0
        ? { name: 'imports-point-down', severity: 'error', from: { path: `^${parent}/${folder}/` }, to }
        : [];
    }),
  ),
);

export default {
  forbidden: [
    ...layerRules,
    {
      name: 'folder-has-a-layer',
      severity: 'error',
      from: { path: '^src/' },
      to: { path: '^src/', pathNot: `^src/(${ORDERS.src.flat().join('|')})/` },
    },
    {
      name: 'no-folder-cycle',
      severity: 'error',
      scope: 'folder',
      from: { path: '^src/' },
      to: { circular: true },
    },
    {
      name: 'no-file-cycle',
      severity: 'error',
      from: { path: '^src/' },
      to: { circular: true },
    },
    {
      name: 'resolves',
      severity: 'error',
      from: { path: '^src/' },
      to: { path: '^\\.', couldNotResolve: true },
    },
  ],
  options: { doNotFollow: { path: 'node_modules' }, tsPreCompilationDeps: true },
};
